"""``to_thread`` and ``stream``: whole functions and generators, off the event loop."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from contextvars import copy_context
from types import TracebackType
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from numpy.typing import NDArray

from .._base.errors import ExecutorClosedError
from .._handle.handle import Handle
from .._placement.scope import current_scope
from .._runtime.executor import current_runtime
from .._runtime.groups import leave_group, open_group
from .._runtime.suspend import await_on
from .calls import Call
from .nesting import resolved

P = ParamSpec("P")
T = TypeVar("T")

_EXHAUSTED: Any = object()


def check_plain_function(name: str, fn: Any) -> None:
    if not callable(fn):
        hint = f" Write {name}(fn, *args), not {name}(fn(*args))." if name != "batched" else ""
        raise TypeError(f"{name}() takes a function, not {type(fn).__name__}.{hint}")
    for target in (fn,) if inspect.isfunction(fn) else (fn, type(fn).__call__):
        if inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target):
            raise TypeError(f"{name}() takes an ordinary function, not an async def: it runs on a thread with no loop")


def refuse_coroutine(name: str, result: Any) -> None:
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError(f"the function given to {name}() returned a coroutine, but its thread has no event loop")


def _new_call() -> Call:
    scope = current_scope()
    return Call(current_runtime(scope), copy_context(), open_group(scope))


def check_cancelled() -> None:
    """Raise what an op would raise here after a cancellation or a timeout. For loops with no handles in them."""
    before_op = current_scope().before_op
    if before_op is not None:
        before_op()


@overload
def to_thread(fn: Callable[P, Handle], /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, NDArray[Any]]: ...
@overload
def to_thread(
    fn: Callable[P, tuple[Handle, Handle]], /, *args: P.args, **kwargs: P.kwargs
) -> Coroutine[Any, Any, tuple[NDArray[Any], NDArray[Any]]]: ...
@overload
def to_thread(
    fn: Callable[P, tuple[Handle, ...]], /, *args: P.args, **kwargs: P.kwargs
) -> Coroutine[Any, Any, tuple[NDArray[Any], ...]]: ...
@overload
def to_thread(
    fn: Callable[P, list[Handle]], /, *args: P.args, **kwargs: P.kwargs
) -> Coroutine[Any, Any, list[NDArray[Any]]]: ...
@overload
def to_thread(
    fn: Callable[P, dict[T, Handle]], /, *args: P.args, **kwargs: P.kwargs
) -> Coroutine[Any, Any, dict[T, NDArray[Any]]]: ...
@overload
def to_thread(fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]: ...
def to_thread(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Any]:
    """Call ``fn`` on one of the current executor's threads. Handles in its result come back as NumPy arrays."""
    check_plain_function("to_thread", fn)
    return _to_thread(functools.partial(fn, *args, **kwargs))


async def _to_thread(function: Callable[[], Any]) -> Any:
    if (stop := current_scope().stop) is not None:
        stop.check()
    call = _new_call()
    call.start(functools.partial(_run_once, call, function))
    del function
    return await await_on(call.outcome())


def _run_once(call: Call, function: Callable[[], Any]) -> Any:
    try:
        result = function()
        refuse_coroutine("to_thread", result)
        return resolved(result)
    finally:
        call.finish()


@overload
def stream(fn: Callable[P, Iterable[Handle]], /, *args: P.args, **kwargs: P.kwargs) -> Stream[NDArray[Any]]: ...
@overload
def stream(fn: Callable[P, Iterable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Stream[T]: ...
def stream(fn: Callable[..., Iterable[Any]], /, *args: Any, **kwargs: Any) -> Stream[Any]:
    """The values of the generator ``fn(*args, **kwargs)``, each made as by ``to_thread`` when it is asked for."""
    check_plain_function("stream", fn)
    return Stream(_new_call(), _values(functools.partial(fn, *args, **kwargs)))


def _values(function: Callable[[], Iterable[Any]]) -> Generator[Any, None, None]:
    """Even the call of the function is left to the first step. Closing this closes the user's generator."""
    values = function()
    refuse_coroutine("stream", values)
    if not isinstance(values, Iterator):
        raise TypeError(f"stream() takes a generator function, but this one returned {type(values).__name__}")
    yield from values


def _step(call: Call, values: Generator[Any, None, None]) -> Any:
    try:
        value = next(values, _EXHAUSTED)
        if value is _EXHAUSTED:
            call.finish()
        return resolved(value)
    except BaseException:
        _close(call, values)
        raise


def _close(call: Call, values: Generator[Any, None, None]) -> None:
    try:
        values.close()
    finally:
        call.finish()


class Stream(Generic[T]):
    """An async iterator, and an async context manager that closes the generator."""

    def __init__(self, call: Call, values: Generator[Any, None, None]) -> None:
        self._call, self._values = call, values
        self._is_stepping = False
        self._is_over = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if self._is_stepping:
            raise RuntimeError("another task is already waiting for this stream's next value")
        if self._is_over:
            raise StopAsyncIteration
        self._is_stepping = True
        try:
            self._call.start(functools.partial(_step, self._call, self._values))
            value: T = await await_on(self._call.outcome())
        except BaseException:
            self._close_unawaited()
            raise
        finally:
            self._is_stepping = False
        if value is _EXHAUSTED:
            self._is_over = True
            raise StopAsyncIteration
        return value

    async def aclose(self) -> None:
        """Close the generator, off the loop, and wait for that."""
        if self._is_stepping:
            raise RuntimeError("another task is waiting for this stream's next value: cancel that task instead")
        if self._start_closing():
            await await_on(self._call.outcome())

    def _start_closing(self) -> bool:
        """False if there is nothing to wait for."""
        was_over, self._is_over = self._is_over, True
        call, values = self._call, self._values
        if was_over:
            return False
        if call.is_pending or inspect.getgeneratorstate(values) == inspect.GEN_SUSPENDED:
            try:
                call.start(functools.partial(_close, call, values), must_run=True)
            except ExecutorClosedError:
                if call.is_pending:  # the executor broke down under a step, which still has the generator
                    return False
            else:
                return True
        _close(call, values)
        return False

    def _close_unawaited(self) -> None:
        self._start_closing()
        self._call.disown()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        group = self._call.group
        if error_type is None:
            await self.aclose()
        elif issubclass(error_type, Exception) and not self._is_stepping:
            try:
                await self.aclose()
            finally:
                leave_group(group, True)
        else:  # a cancellation, which must not wait
            leave_group(group, True)
            self._close_unawaited()

    def __del__(self) -> None:
        if (
            self._is_over
            or self._call.runtime.stopped
            or inspect.getgeneratorstate(self._values) == inspect.GEN_CREATED
        ):
            return
        # Not from here: a finaliser may have interrupted anything.
        self._call.runtime.service.callbacks.call_soon(self._close_unawaited)
