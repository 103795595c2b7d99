"""Middleware for FastAPI, Starlette and any other ASGI application."""

import contextlib as _contextlib
import json as _json
from collections import abc as _abc
from typing import Any as _Any
from typing import TypeAlias as _TypeAlias
from typing import TypeVar as _TypeVar

from ._base.errors import OverloadError as _OverloadError
from ._serving import http as _http
from ._serving.requests import request as _request

__all__ = ["RequestMiddleware"]

_T = _TypeVar("_T")
_Option: _TypeAlias = _T | _abc.Callable[[_http.AsgiScope], _T]


class RequestMiddleware:
    """Run each HTTP request of an ASGI application in an ``asyncexec.request``.

    A request that is not admitted gets 503 with ``Retry-After``, and one that times out gets 504. Each has a JSON body
    with an ``"error"``. The timeout ends when the response starts, so it cuts short neither a streamed response nor a
    background task. In a ``def`` handler, which runs on a thread, the timeout makes each op and wait raise
    ``Cancelled``.

    If the client leaves before the response is complete, the handler's calls and ops are cancelled, and awaiting them
    raises ``NodeCancelledError``, which this middleware catches. The handler's other awaits, such as a database's
    commit, go on, and so do its background tasks. To notice the client leaving, it reads at most one part of the body
    ahead.

    Websockets and lifespan events pass through. The request is in the ASGI scope as ``scope["asyncexec.request"]``,
    with its ``queued_seconds`` and ``busy_seconds``. Each option may be a function of the ASGI scope, to differ by
    route.

    Args:
        app: The ASGI application.
        timeout: The seconds until the response must start, which include reading the request's body.
        max_wait: The seconds that a request may wait for admission.
        priority: Requests with a higher number go first.
        name: What kind of request it is, for learning its cost, and in profiles. By default it is the method and the
            path, and the 1,024 latest names are remembered. Give a function if your paths hold ids.

    Raises:
        TypeError: An option has the wrong type.
        ValueError: ``timeout`` or ``max_wait`` is negative.

    Examples:
        >>> from fastapi import FastAPI
        >>> from asyncexec.asgi import RequestMiddleware
        >>> app = FastAPI()
        >>> app.add_middleware(RequestMiddleware, timeout=lambda scope: 30 if scope["path"] == "/train" else 2)
    """

    def __init__(
        self,
        app: _http.App,
        *,
        timeout: _Option[float | None] = None,
        max_wait: _Option[float | None] = None,
        priority: _Option[float] = 0,
        name: _Option[str | None] = None,
    ) -> None:
        self._app = app
        self._options: tuple[_Any, ...] = timeout, max_wait, priority, name
        # A bad constant is refused now, and not at each request.
        _request(
            timeout=None if callable(timeout) else timeout,
            max_wait=None if callable(max_wait) else max_wait,
            priority=0 if callable(priority) else priority,
            name=None if callable(name) else name,
        )

    async def __call__(self, scope: _http.AsgiScope, receive: _http.Receive, send: _http.Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        timeout, max_wait, priority, name = (option(scope) if callable(option) else option for option in self._options)
        if name is None:
            name = f"{scope.get('method')} {scope.get('path')}"[:200]
        request = scope["asyncexec.request"] = _http.HttpRequest(timeout, max_wait, priority, name)
        exchange = _http.Exchange(request, receive, send)
        try:
            status = await exchange.serve(self._app, scope)
        except Exception as error:
            if exchange.has_response_started or not _http.consists_of(error, (_OverloadError,)):
                raise
            status = 503
        if status is None or exchange.has_response_started:
            return
        if status == 503:
            await _answer(send, 503, "The server is busy. Try again shortly.", (b"retry-after", b"1"))
        elif status == 504:
            await _answer(send, 504, f"The answer was not ready in {timeout:g} s.")
        else:  # for the middleware around this one, which may insist on a response
            await _answer(send, status, "The client has left.")


async def _answer(send: _http.Send, status: int, text: str, *headers: tuple[bytes, bytes]) -> None:
    body = _json.dumps({"error": text}).encode()
    headers += (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
    with _contextlib.suppress(OSError):  # which a server may raise once the client has left
        await send({"type": "http.response.start", "status": status, "headers": list(headers)})
        await send({"type": "http.response.body", "body": body})
