"""The async functions that wait. Each reads its handles when it is called, not when it is first awaited."""

from __future__ import annotations

from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from .._array.formulas import compute_open_formulas
from .._placement.scope import current_scope
from .._runtime import waits
from .._runtime.executor import current_runtime
from .._runtime.suspend import Steps, after_this_step, await_on, loop_turn_is_due, yield_to_loop
from .._scheduler.node import Value
from .conversions import as_result
from .handle import Handle


def current_values(name: str, handles: Sequence[Handle]) -> list[Value]:
    for handle in handles:
        if not isinstance(handle, Handle):
            hint = f"Write {name}(*handles)." if isinstance(handle, list | tuple) else "Make one with asarray()."
            raise TypeError(f"{name}() takes handles, not {type(handle).__name__}. {hint}")
    return [handle._current() for handle in handles]


def results(handles: Sequence[Handle], values: list[Value]) -> Steps[list[Any]]:
    arrays = yield from waits.all_on_host(values)
    return [as_result(handle, array) for handle, array in zip(handles, arrays, strict=True)]


def gather(*handles: Handle) -> Coroutine[Any, Any, list[NDArray[Any]]]:
    """Wait for several handles, and give their values. ``ae.sync.gather`` is the blocking form.

    Args:
        *handles: The handles, each as an argument of its own.

    Returns:
        A coroutine that gives a list of what awaiting each would: a read-only array, or a NumPy scalar.

    Raises:
        TypeError: An argument is no handle.
        Exception: The first failure among the handles, in the order of the arguments.

    Examples:
        >>> import asyncio, asyncexec as ae
        >>> x = ae.asarray([1, 2, 3])
        >>> asyncio.run(ae.gather(x * 2, x.mean()))
        [array([2, 4, 6]), np.float64(2.0)]
    """
    return await_on(results(handles, current_values("gather", handles)))


def wait(*handles: Handle) -> Coroutine[Any, Any, None]:
    """Wait until handles are computed, and copy nothing to the host. ``ae.sync.wait`` is the blocking form.

    Args:
        *handles: The handles, each as an argument of its own.

    Raises:
        TypeError: An argument is no handle.
        Exception: The first failure among the handles, in the order of the arguments.
    """
    return await_on(waits.all_computed(current_values("wait", handles)))


async def as_completed(handles: Iterable[Handle]) -> AsyncIterator[Handle]:
    """Iterate, with ``async for``, over handles in the order in which they finish.

    A failed handle is given like any other, and raises when you await it.

    Args:
        handles: An iterable of handles.

    Raises:
        TypeError: An item is no handle.
    """
    handles = list(handles)
    completions = waits.Completions(current_values("as_completed", handles))
    try:
        for _ in handles:
            yield handles[await await_on(completions.next())]
    finally:
        completions.close()


def drain() -> Coroutine[Any, Any, None]:
    """Wait until all that was enqueued on the current executor before this call has ended.

    That includes calls of ``to_thread``, but not work that is set aside. It raises no kernel's error.

    Raises:
        RuntimeError: It is called inside a kernel or a call of ``to_thread``, for which it would wait.
    """
    compute_open_formulas()
    return await_on(waits.drained(current_runtime(current_scope())))


async def throttle() -> None:
    """Wait until pending work is under half of both of the executor's limits.

    A producer on an event loop awaits this before each piece of work, so that it never blocks on a full queue. Callers
    pass one at a time, in the order in which they came.

    Raises:
        RuntimeError: It is called inside a kernel, for which it would wait.
    """
    waits.refuse_in_kernel("throttle")
    runtime = current_runtime(current_scope())
    # Before the look and not after it, or many tasks would pass on the strength of the same free room.
    if loop_turn_is_due() and not runtime.scheduler.budget.line:
        await yield_to_loop()
    await await_on(waits.throttled(runtime, after_this_step), may_yield=False)
