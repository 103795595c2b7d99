"""Lets NumPy's large allocations come from the executor's pool during a call."""

from __future__ import annotations

from typing import Any

from ..._runtime.executor import current_runtime

_MAX_PAUSE = 64  # calls


class Pooling:
    """For one function. The pool slows down small allocations, so it is tried ever less often if it was of no use."""

    def __init__(self) -> None:
        self._pause = self._last_pause = 0

    def begin(self, scope: Any) -> Any:
        """Gives what ``end`` needs, or None if there is nothing to end."""
        if self._pause > 0:
            self._pause -= 1
            return None
        workers = current_runtime(scope).host.pool
        buffers = workers.runtime.buffers
        return (workers, buffers.large_allocations) if buffers.install() else None

    def end(self, loan: Any) -> None:
        workers, allocations_before = loan
        workers.runtime.buffers.uninstall()
        if workers.runtime.buffers.large_allocations == allocations_before:
            self._pause = self._last_pause
            self._last_pause = min(2 * self._last_pause + 1, _MAX_PAUSE)
        else:
            self._last_pause = 0
            workers.lend_buffers()  # a worker then gives the memory back, once it has been idle for a while
