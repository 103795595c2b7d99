"""Where a twin stops for a cancellation."""

from __future__ import annotations

import sys
from time import perf_counter
from types import FrameType

from .._placement.scope import current_scope
from .registry import RUNNING

# A hand-over between threads takes longer, so no turn that could know of a cancellation goes unchecked.
_SECONDS_BETWEEN_CHECKS = 2e-5


def check_cancelled() -> None:
    """Raise what an op would raise here, unless a twin on this thread is inside ``finally`` or ``except``."""
    before_op = current_scope().before_op
    if before_op is not None:
        try:
            before_op()
        except KeyboardInterrupt:
            raise
        except BaseException:
            if not _is_cleaning_up(sys._getframe()):
                raise


def _is_cleaning_up(frame: FrameType | None) -> bool:
    while frame is not None:
        twin = RUNNING.get(id(frame.f_code))
        if twin is not None and frame.f_lineno in twin.cleanup_lines:
            return True
        frame = frame.f_back
    return False


class Checkpoint:
    """Each turn of a twin's loop calls ``check`` while ``on`` has an item: one for each cancellable call."""

    __slots__ = ("_checked_at", "_scope", "on")

    def __init__(self) -> None:
        self.on: list[None] = []  # a count that threads can change with no lock
        self._checked_at = 0.0
        self._scope = 0

    def check(self) -> None:
        now, scope = perf_counter(), id(current_scope())
        if now - self._checked_at > _SECONDS_BETWEEN_CHECKS or scope != self._scope:
            self._checked_at, self._scope = now, scope
            check_cancelled()


CHECKPOINT = Checkpoint()
