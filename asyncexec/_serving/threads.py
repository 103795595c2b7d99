"""``to_thread``: a whole function, off the event loop."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from contextvars import copy_context
from typing import Any, ParamSpec, TypeVar, overload

from numpy.typing import NDArray

from .._handle.handle import Handle
from .._placement.scope import current_scope
from .._runtime.executor import current_runtime
from .._runtime.suspend import Steps, await_on
from .._scheduler.group import Stop
from .call_pool import pool_of
from .calls import Call, check_plain_function, group_for_call, opened
from .kinds import signature_of

P = ParamSpec("P")
T = TypeVar("T")


def check_cancelled() -> None:
    """Raise what an op would raise here after a cancellation or a timeout, and give way as an op would.

    Call it in a long loop that has no handles in it and is not under ``jit``. Outside calls and requests, and inside
    ``group(shield=True)``, it never raises.

    Raises:
        Cancelled: The call of ``to_thread``, the stream, the batch or the ``def`` handler has been cancelled.
        TimeoutError: The ``sync.request`` around it has timed out.
    """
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
    """Call ``fn(*args, **kwargs)`` on one of the current executor's threads, and leave the event loop free.

    Use it as you would ``asyncio.to_thread``, under asyncio or trio. The function runs in a copy of the caller's
    context, and may block on handles. About as many calls run at once as the host has workers, and the others wait, by
    priority and then by age. A call that is much shorter or more urgent than the running ones does not wait for them.

    Cancelling the task that awaits the call ends the ``await`` at once. A call that has not begun never does. A running
    one gets ``Cancelled`` from its next op, wait, loop under ``jit``, or ``check_cancelled()``, and if it has none of
    those it runs to its end. Nothing else cancels it but closing the executor, so ``asyncio.shield`` protects it.

    Args:
        fn: An ordinary function or other callable.
        *args: Passed to it as they are, with no copy.
        **kwargs: Passed likewise.

    Returns:
        A coroutine that gives what ``fn`` returns, or raises what it raises. A handle in the result, even inside
        tuples, lists, dicts and dataclasses, is waited for, and comes back as ``await`` would give it.

    Raises:
        TypeError: ``fn`` is not callable, or is an ``async def``.
        ExecutorClosedError: The executor is closed.
        NodeCancelledError: The executor was closed with ``cancel=True`` during the call.

    Examples:
        >>> import asyncio, numpy as np, asyncexec as ae
        >>> def norm(x):
        ...     return float(np.sqrt((x * x).sum()))
        >>> asyncio.run(ae.to_thread(norm, np.array([3.0, 4.0])))
        5.0
    """
    check_plain_function("to_thread", fn)
    return await_on(_outcome(fn, args, kwargs))


def _outcome(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Any]:
    scope = current_scope()
    if scope.stop is not None:
        scope.stop.check()
    call = Call(
        pool_of(current_runtime(scope)),
        lambda: opened("to_thread", fn(*args, **kwargs)),
        signature_of(fn, (*args, *kwargs.values()) if kwargs else args),
        copy_context(),
        group_for_call(scope),
        Stop(None),
    )
    return (yield from call.outcome(scope))
