"""Running any function as a node."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._array.accessors import Slot
from .._array.apply import apply
from .._array.array import Array, values
from .._base import trees
from .._base.op_def import CustomKernel, OpDef
from .handle import Handle, wrap
from .user_kernel import mixes_dtypes


class _BoundCall(NamedTuple):
    """A call with a Slot in place of each array."""

    function: Callable[..., Any]
    args: Any
    kwargs: Any

    def make(self, arrays: Sequence[Any]) -> Any:
        if len(arrays) == 1:  # only this call itself
            return self.function(*self.args, **self.kwargs)

        args, kwargs = trees.replace((self.args, self.kwargs), Slot, lambda slot: arrays[slot.position], _may_change)
        return self.function(*args, **kwargs)


def _may_change(item: Any) -> bool:
    """The function gets such a dataclass itself, since what it assigns to a copy would be lost."""
    return trees.is_dataclass(item) and not item.__dataclass_params__.frozen


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _run(*operands: Any) -> list[Any]:
    result = operands[-1].make(operands)
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("the function returned a coroutine: pass the async def function itself to submit()")
    return [_one_result(result)]


def _one_result(result: Any) -> Any:
    """NumPy would stack several arrays into one of a common dtype, in silence."""
    is_several = isinstance(result, tuple) and any(isinstance(item, np.ndarray | Array) for item in result)
    if is_several or mixes_dtypes(result):
        raise TypeError(
            "the function returned several arrays, and submit() gives one handle. "
            "Use ae.op(fn, outputs=(...)) or ae.to_thread(fn, ...), or stack them."
        )
    return result


async def _run_async(*operands: Any) -> list[Any]:
    result = await operands[-1].make(operands)
    return [await result if isinstance(result, Handle) else _one_result(result)]


def _submit_op(kernel: CustomKernel) -> OpDef:
    def unknown(*specs: Any) -> list[Any]:
        return [(None, None)]

    return OpDef(
        "submit", kernel.run, unknown, 1, scalar_result=False, pure=False, host_only=True, custom={"CPU": kernel}
    )


_SUBMIT = _submit_op(CustomKernel(_run))
_SUBMIT_ASYNC = _submit_op(CustomKernel(_run_async, is_async=True))


def submit(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Handle:
    """Run ``fn`` on a host worker once the handles among its arguments are ready.

    Args:
        fn: A function or an ``async def``, which gives one array or number.
        args: Its arguments. It gets a NumPy array for each handle, variable or NumPy array, as that was at this call,
            also inside tuples, lists, dicts and frozen dataclasses. All else reaches it as it is.
        kwargs: Likewise.

    Returns:
        A handle for the result, whose shape and dtype are unknown until it is computed.

    Raises:
        TypeError: ``fn`` is not callable.
        ValueError: An array lies in more than 128 nested containers.

    Examples:
        >>> import numpy as np, asyncexec as ae
        >>> ae.submit(np.polyfit, [0, 1, 2], ae.asarray([1.0, 3.0, 5.0]), 1).round(6).tolist()
        [2.0, 1.0]
    """
    if not callable(fn):
        raise TypeError(f"submit() takes a function, not {type(fn).__name__}")
    arrays: list[Any] = []

    def take(item: Any) -> Any:
        if not isinstance(item, Array) and (type(item) is not np.ndarray or item.dtype == object):
            return item
        arrays.append(item)
        return Slot(len(arrays) - 1)

    call = _BoundCall(fn, *trees.replace((args, kwargs), (Array, np.ndarray), take, _may_change))
    return wrap(apply(_SUBMIT_ASYNC if is_async(fn) else _SUBMIT, [*values(*arrays), call])[0])
