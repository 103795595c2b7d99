"""Noticing that another thread is holding the interpreter lock."""

from __future__ import annotations

import sys
from time import perf_counter, thread_time

# Fewer can also be the work of other processes, and grown blocks take as much memory as NumPy's temporaries.
_SLOW_STEPS = 3


class GilContention:
    """Notices a busy Python thread. Beside one, every NumPy call waits a switch interval for the interpreter."""

    def __init__(self) -> None:
        self._interval = max(0.8 * sys.getswitchinterval(), 0.001)
        self._last = perf_counter()
        self._slow_steps = 0
        self._since = 0.0, 0.0  # the clocks after the first of those

    def is_contended(self) -> bool:
        """Call between steps. True after several slow steps, if the time since the first was mostly waiting."""
        now = perf_counter()
        elapsed, self._last = now - self._last, now
        if elapsed < self._interval:
            return False  # also in a convoy: a short call can end before the busy thread has woken
        self._slow_steps += 1
        if self._slow_steps == 1:
            self._since = now, thread_time()
        if self._slow_steps < _SLOW_STEPS:
            return False
        self._slow_steps = 0
        return 2 * (thread_time() - self._since[1]) <= now - self._since[0]
