"""Callbacks that a runtime's coordinator runs at given moments."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from time import monotonic
from typing import Any


def checked_seconds(name: str, seconds: Any) -> float:
    if type(seconds) not in (float, int) and (isinstance(seconds, bool) or not isinstance(seconds, numbers.Real)):
        raise TypeError(f"{name} must be a number of seconds, not {seconds!r}")
    if not float(seconds) >= 0:
        raise ValueError(f"{name} must be zero or more seconds, not {seconds!r}")
    return float(seconds)


class Timers:
    """Any thread may set and cancel timers, with no lock. A callback must be short."""

    def __init__(self, notify: Callable[[], object]) -> None:
        self._notify = notify
        self.due: dict[Callable[[], object], float] = {}  # by ``time.monotonic``
        # No timer is due before this, unless one has been set since.
        self._next_due = math.inf
        self._has_earlier = False

    def set(self, callback: Callable[[], object], moment: float) -> None:
        """A callback has one timer, so this moves any that it had, unless that is just going off."""
        self.due[callback] = moment
        if moment < self._next_due:
            self._has_earlier = True
            self._notify()

    def cancel(self, callback: Callable[[], object]) -> None:
        self.due.pop(callback, None)

    def run_due(self) -> float:
        """For the coordinator. Gives the seconds after which to call this again."""
        if self._next_due == math.inf and not self._has_earlier:
            return math.inf
        now = monotonic()
        if self._has_earlier or now >= self._next_due:
            self._next_due, self._has_earlier = math.inf, False  # first, so that whoever sets one meanwhile notifies
            for callback, moment in self.due.copy().items():
                if moment <= now and self.due.pop(callback, None) is not None:
                    callback()
            self._next_due = min(self.due.copy().values(), default=math.inf)
        return max(0.0, self._next_due - monotonic())
