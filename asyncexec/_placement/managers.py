"""The public scopes for devices, policies and blocking, and what lets any scope decorate any kind of function."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from .._base.device_spec import HOST, DeviceLike, as_device_spec
from .policy import DevicePolicy, as_policy
from .scope import ScopeChange, current_scope, set_scope

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])

Make = Callable[[], AbstractContextManager[Any]]


class ScopeManager(ScopeChange[_T]):
    """A context manager for one use, and a decorator that makes a new one for each call."""

    def __call__(self, function: _F) -> _F:
        return decorate(function, functools.partial(ScopeChange, self._changes, None))


def decorate(function: _F, make: Make) -> _F:
    """Run the code of each call inside ``make()``. A generator's consumer stays outside."""

    async def awaited(begin: Callable[[], Any]) -> Any:
        with make():
            return await begin()

    def plain(*args: Any, **kwargs: Any) -> Any:
        with make():
            result = function(*args, **kwargs)
        return awaited(lambda: result) if type(result) is types.CoroutineType else result

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await awaited(functools.partial(function, *args, **kwargs))

    def generating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with _Suspendable(make) as scope, contextlib.closing(function(*args, **kwargs)) as inner:
            resume, sent = inner.send, None
            while True:
                try:
                    items = [resume(sent)]
                except StopIteration as stop:
                    return stop.value
                with scope.suspended():
                    try:
                        resume, sent = inner.send, (yield items.pop())
                    except BaseException as error:
                        resume, sent = inner.throw, error

    async def streaming(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _Suspendable(make) as scope:
            async with contextlib.aclosing(function(*args, **kwargs)) as inner:
                resume, sent = inner.asend, None
                while True:
                    try:
                        items = [await resume(sent)]
                    except StopAsyncIteration:
                        return
                    with scope.suspended():
                        try:
                            resume, sent = inner.asend, (yield items.pop())
                        except BaseException as error:
                            resume, sent = inner.athrow, error

    wrapper: Any = plain
    if inspect.iscoroutinefunction(function):
        wrapper = awaiting
    elif inspect.isgeneratorfunction(function):
        wrapper = generating
    elif inspect.isasyncgenfunction(function):
        wrapper = streaming
    return functools.wraps(function)(wrapper)  # type: ignore[return-value]


class _Suspendable:
    """A generator's scope, which gives way to its consumer's at each ``yield``. That may change in between."""

    def __init__(self, make: Make) -> None:
        self._manager = make()
        self._consumers = current_scope()

    def __enter__(self) -> _Suspendable:
        self._manager.__enter__()
        return self

    def __exit__(self, *details: Any) -> None:
        try:
            self._manager.__exit__(*details)
        finally:
            set_scope(self._consumers)

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        own = current_scope()
        set_scope(self._consumers)
        yield
        self._consumers = current_scope()
        set_scope(own)


def device(spec: DeviceLike | None) -> ScopeManager[None]:
    """Request a device for the ops that are called inside.

    Like every scope, it also decorates a function, an ``async def`` or a generator of either kind.

    Args:
        spec: A device, or a name such as ``"GPU:0"``. It merges onto the enclosing request, and None clears that.

    Examples:
        >>> import asyncexec as ae
        >>> with ae.device("CPU:0"):
        ...     ae.current_device()
        '/job:localhost/replica:0/task:0/device:CPU:0'
    """

    def changes() -> dict[str, Any]:
        return {"request": None if spec is None else (current_scope().request or HOST).merge(as_device_spec(spec))}

    return ScopeManager(changes, None)


def current_device() -> str:
    """Give the name of the device that the enclosing ``device`` scopes request, or ``""`` if there is none."""
    request = current_scope().request
    return "" if request is None else request.to_string()


def device_policy(policy: DevicePolicy | str) -> ScopeManager[None]:
    """Override the executor's policy for the ops that are called inside, in this thread or task.

    Args:
        policy: A ``DevicePolicy``, or its name in any case.

    Raises:
        ValueError: There is no such policy.
    """
    return ScopeManager({"policy": as_policy(policy)}.copy, None)


def no_blocking(*, strict: bool = False) -> ScopeManager[None]:
    """Make whatever would block this thread raise ``WouldBlockError``, to find the waits that would stall an event
    loop.

    ``await`` still works. Like every scope, it is a context manager and a decorator.

    Args:
        strict: Whether every call that needs a handle's value raises too, even if that happens to be ready. Use it in
            tests, where small arrays are always ready.

    Examples:
        >>> import asyncexec as ae
        >>> try:
        ...     with ae.no_blocking(strict=True):
        ...         float(ae.asarray([1.0, 2.0]).sum())
        ... except ae.WouldBlockError:
        ...     print("float() may block")
        float() may block
    """

    def changes() -> dict[str, Any]:
        outer = current_scope()
        return {"no_blocking": True, "strict": bool(strict) or (outer.strict and outer.forbids_blocking())}

    return ScopeManager(changes, None)
