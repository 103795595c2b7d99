"""Noticing that another thread is holding the interpreter lock."""

from __future__ import annotations

import math
import sys
from time import perf_counter, thread_time


class ConvoyWatch:
    """Notices a busy Python thread. Beside one, every NumPy call waits a switch interval for the interpreter."""

    def __init__(self) -> None:
        self._interval = max(0.8 * sys.getswitchinterval(), 0.001)
        self._last = perf_counter()
        self._suspicion: tuple[float, float] | None = None  # the clocks after a slow step

    def is_convoy(self) -> bool:
        """Call between steps. True, once, after two slow steps in a row of which the second was mostly waiting."""
        now = perf_counter()
        elapsed, self._last = now - self._last, now
        if elapsed < self._interval:
            self._suspicion = None
            return False
        earlier, self._suspicion = self._suspicion, (now, thread_time())
        if earlier is None or 2 * (self._suspicion[1] - earlier[1]) > now - earlier[0]:
            return False
        self._interval = math.inf
        return True
