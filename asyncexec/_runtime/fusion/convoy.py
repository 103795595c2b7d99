"""Noticing that another thread is holding the interpreter lock."""

from __future__ import annotations

import math
import sys
from time import perf_counter, thread_time

# Fewer can also be the work of other processes, and grown blocks take as much memory as NumPy's temporaries.
_SLOW_STEPS = 3


class ConvoyWatch:
    """Notices a busy Python thread. Beside one, every NumPy call waits a switch interval for the interpreter."""

    def __init__(self) -> None:
        self._interval = max(0.8 * sys.getswitchinterval(), 0.001)
        self._last = perf_counter()
        self._slow_steps = 0
        self._since = 0.0, 0.0  # the clocks after the first of those

    def is_convoy(self) -> bool:
        """Call between steps. True, once, after several slow steps in a row that were mostly waiting."""
        now = perf_counter()
        elapsed, self._last = now - self._last, now
        self._slow_steps = self._slow_steps + 1 if elapsed >= self._interval else 0
        if self._slow_steps == 1:
            self._since = now, thread_time()
        if self._slow_steps < _SLOW_STEPS:
            return False
        self._slow_steps = 0
        if 2 * (thread_time() - self._since[1]) > now - self._since[0]:
            return False
        self._interval = math.inf
        return True
