"""One HTTP exchange under ``asgi.RequestMiddleware``: its request, and noticing that its client has left."""

from __future__ import annotations

import asyncio
import functools
import math
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from threading import get_ident
from typing import Any

import anyio

from .._base.errors import Cancelled, NodeCancelledError
from .._placement.scope import current_scope
from .._runtime.groups import cancel_work
from .._runtime.suspend import running_trio
from .._scheduler.group import Stop
from .requests import Request

AsgiScope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[AsgiScope, Receive, Send], Awaitable[None]]

_CLIENT_LEFT = "the request was cancelled, since its client has left"


class _HandlerStop(Stop):
    """Ends a handler's use of the executor, and nothing else that it does.

    On other threads, where ``def`` handlers run, ops and waits raise ``Cancelled``. On the loop's own thread a timeout
    cancels the task, so they raise only once the client has left.
    """

    def __init__(self) -> None:
        super().__init__(current_scope().stop)
        self.ends_tasks = False
        self._loop_thread = get_ident()

    def check(self) -> None:
        if (make_error := self.make_error) is not None:
            if get_ident() != self._loop_thread:
                raise Cancelled(str(make_error()))
            if self.ends_tasks and not _is_shielded():
                raise NodeCancelledError(_CLIENT_LEFT)
        if self.outer is not None:
            self.outer.check()


def _is_shielded() -> bool:
    """Whether ``asyncio.shield`` is around the current task, which then works for others too."""
    task = asyncio._get_running_loop() and asyncio.current_task()
    # asyncio has no public way to ask.
    names = (getattr(callback, "__qualname__", "") for callback, _ in getattr(task, "_callbacks", None) or ())
    return any(name.startswith("shield.") for name in names)


class HttpRequest(Request):
    """A request whose timeout reaches threads too, and can be lifted."""

    _stop: _HandlerStop

    async def _serve(self, app: App, scope: AsgiScope, exchange: Exchange) -> int | None:
        """Gives the status for a request that was cut short by its timeout or its client."""
        self._stop = stop = _HandlerStop()
        has_timed_out = False
        try:
            async with self:
                try:
                    await exchange.run(app, scope)
                except BaseException as error:
                    # Before the request ends, since a handler's thread may go on after its task has been cancelled.
                    has_timed_out = self._deadline.has_passed() or self._is_expired()
                    if has_timed_out:
                        self._end_code(self._timeout_error)
                    elif not isinstance(error, Exception):
                        self._end_code(functools.partial(Cancelled, "the request's handler was cancelled"))
                    raise
        except BaseException as error:
            # Starlette's own kind of middleware answers ``Cancelled`` with a complaint that no response came.
            has_cancelled = isinstance(error, BaseExceptionGroup) and error.subgroup(Cancelled) is not None
            is_stopped = has_cancelled or consists_of(error, (Cancelled, NodeCancelledError))
            if has_timed_out and (is_stopped or isinstance(error, TimeoutError)):
                return 504
            if exchange.has_client_left and is_stopped:
                return 499
            raise
        finally:
            stop.ends_tasks = False
        return None

    def _is_expired(self) -> bool:
        return self._stop.make_error == self._timeout_error

    def _on_response_start(self) -> None:
        self._deadline.lift()
        self._lift_timeout()
        if self._is_expired() and not self._deadline.has_passed():  # the threads' timer has gone off a moment sooner
            self._allow_work()

    def _cancel_work(self) -> None:
        self._stop.ends_tasks = True
        self._end_code(functools.partial(Cancelled, _CLIENT_LEFT))
        cancel_work(self._group)

    def _allow_work(self) -> None:
        self._expires, self._stop.make_error = math.inf, None
        if self._stop.waiters is None:
            self._stop.waiters = {}


def consists_of(error: BaseException, kinds: tuple[type[BaseException], ...]) -> bool:
    """Task groups, in the handler or in other middleware, wrap their errors."""
    return error.split(kinds)[1] is None if isinstance(error, BaseExceptionGroup) else isinstance(error, kinds)


class Exchange:
    """Stands between the server and the application. It reads ahead, since only ``receive`` tells of a disconnect."""

    def __init__(self, request: HttpRequest, receive: Receive, send: Send) -> None:
        self._request, self._receive, self._send = request, receive, send
        self.has_response_started = self.has_client_left = self._is_response_complete = False
        self._unread: deque[Message] = deque()
        self._last: Message | Exception | None = None  # the disconnect, or the server's error
        self._receivers = 0
        self._changed: anyio.Event | None = None

    async def serve(self, app: App, scope: AsgiScope) -> int | None:
        return await self._request._serve(app, scope, self)

    async def run(self, app: App, scope: AsgiScope) -> None:
        if running_trio() is None:  # a bare task, since a task group would triple the cost of the middleware
            reader = asyncio.create_task(self._read_ahead(scope))
            try:
                return await app(scope, self.receive, self.send)
            finally:
                reader.cancel()
        errors: list[BaseException] = []
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read_ahead, scope)
            try:
                await app(scope, self.receive, self.send)
            except (Exception, Cancelled, BaseExceptionGroup) as error:
                errors.append(error)  # raised outside, or the task group would wrap it
            tasks.cancel_scope.cancel()
        if errors:
            raise errors.pop()

    async def _read_ahead(self, scope: AsgiScope) -> None:
        if any(name.lower() == b"expect" for name, _ in scope.get("headers", ())):
            while not self._receivers:  # reading would tell the client to send a body that may be unwanted
                await self._change()
        try:
            while (message := await self._receive())["type"] != "http.disconnect":
                self._unread.append(message)
                self._announce()
                # After the body's last part only the disconnect can come, even if the handler never reads the body.
                while self._unread and (message.get("more_body") or len(self._unread) > 1):
                    await self._change()
        except Exception as error:
            self._last = error
        else:
            self._last = message
            self._on_disconnect()
        self._announce()

    def _on_disconnect(self) -> None:
        if self._is_response_complete:
            return
        self.has_client_left = True
        # A streamed response that listens, as Starlette's does, stops by itself and then runs its background tasks.
        if not (self.has_response_started and self._receivers):
            self._request._cancel_work()

    async def receive(self) -> Message:
        self._receivers += 1
        try:
            self._announce()
            while not self._unread and self._last is None:
                await self._change()
        finally:
            self._receivers -= 1
        if self._unread:
            self._announce()
            return self._unread.popleft()
        if isinstance(self._last, Exception):
            raise self._last
        if self.has_response_started and self.has_client_left:
            self._request._allow_work()
        assert self._last is not None
        return self._last

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.has_response_started = True
            self._request._on_response_start()
        elif self.has_response_started and not message.get("more_body"):
            self._is_response_complete = True  # what follows are background tasks, which need no client
            self._request._allow_work()
        await self._send(message)

    async def _change(self) -> None:
        if self._changed is None:
            self._changed = anyio.Event()
        await self._changed.wait()

    def _announce(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None
