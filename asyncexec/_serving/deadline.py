"""A timeout for the awaits of one task, by the running loop's own means."""

from __future__ import annotations

import asyncio
import math
import threading
from contextvars import Context
from types import TracebackType
from typing import Any

from .._runtime.suspend import running_trio

# An asyncio timer costs as much as the rest of a request, and most requests end long before their timeout. So a
# deadline gets its timer only once it is about this old.
_YOUNG_SECONDS = 0.02


class _Young:
    """The deadlines of one loop that have no timer yet, and the one timer that gives them theirs."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop: asyncio.AbstractEventLoop | None = loop
        self.moments: dict[asyncio.Timeout, float] = {}
        loop.call_later(_YOUNG_SECONDS, self._set_timers, context=Context())

    def _set_timers(self) -> None:
        self.loop = None
        while self.moments:
            timeout, moment = self.moments.popitem()
            timeout.reschedule(moment)


class _ThisThread(threading.local):
    young: _Young | None = None


_this_thread = _ThisThread()


class Deadline:
    """Cancels the task's awaits inside it, and then raises ``TimeoutError``."""

    __slots__ = ("_scope", "_seconds", "_timeout", "_young")

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds if seconds > 0 else 0.0
        self._scope: Any = None  # trio's
        self._timeout: asyncio.Timeout | None = None
        self._young: dict[asyncio.Timeout, float] | None = None

    def has_passed(self) -> bool:
        if self._scope is not None:
            return bool(self._scope.cancel_called)
        return self._timeout is not None and self._timeout.expired()

    def lift(self) -> None:
        if self._scope is not None:
            self._scope.deadline = math.inf
        elif self._timeout is not None and not self._timeout.expired():
            if self._young:
                self._young.pop(self._timeout, None)
            self._timeout.reschedule(None)

    async def __aenter__(self) -> None:
        seconds = self._seconds
        if (trio := running_trio()) is not None:
            self._scope = trio.move_on_after(seconds)
            self._scope.__enter__()
        elif seconds < math.inf:
            loop = asyncio.get_running_loop()
            moment, is_soon = loop.time() + seconds, seconds < 5 * _YOUNG_SECONDS
            self._timeout = timeout = asyncio.Timeout(moment if is_soon else None)
            await timeout.__aenter__()
            if not is_soon:
                young = _this_thread.young
                if young is None or young.loop is not loop:
                    young = _this_thread.young = _Young(loop)
                self._young = young.moments
                self._young[timeout] = moment

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._timeout is not None:
            if self._young:
                self._young.pop(self._timeout, None)
            await self._timeout.__aexit__(error_type, error, traceback)
        elif self._scope is not None:
            self._scope.__exit__(error_type, error, traceback)
            if self._scope.cancelled_caught:
                raise TimeoutError from error
