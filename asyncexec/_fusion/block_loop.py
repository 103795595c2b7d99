"""What is left of ``block_loop.pyx`` uncompiled: it reaches no inner loop, so programs run by ufunc calls."""

from __future__ import annotations

from typing import Any

# The compiled module's classes.
JobSlots: Any = None
Kernel: Any = None


class Control:
    """Ends a run early, from any thread. With ``pause_after``, it pauses each time it has run that many seconds."""

    def __init__(self, pause_after: float = 0) -> None:
        self.pause_after = pause_after
        self.stopped = False
        self.pausing = False

    def stop(self) -> None:
        """Final: every run with this control ends within a block or so."""
        self.stopped = True

    def pause(self) -> None:
        """The run, or else the next one, returns within a block or so, and can be resumed."""
        self.pausing = True

    def clear_pause(self) -> None:
        self.pausing = False


def is_usable(capsule: object) -> bool:
    return False


def call_loop(capsule: object, arrays: list[Any]) -> bool:
    return False
