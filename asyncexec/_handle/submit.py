"""Running any function as a node."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._array.accessors import Slot
from .._array.apply import apply
from .._array.array import Array, values
from .._base.op_def import CustomKernel, OpDef
from .handle import Handle, wrap


class _BoundCall(NamedTuple):
    """A call with a Slot in place of each array."""

    function: Callable[..., Any]
    args: Any
    kwargs: Any

    def make(self, arrays: Sequence[Any]) -> Any:
        if len(arrays) == 1:  # only this call itself
            return self.function(*self.args, **self.kwargs)

        def fill(item: Any) -> Any:
            return arrays[item.position] if type(item) is Slot else item

        return self.function(*map_leaves(fill, self.args), **map_leaves(fill, self.kwargs))


def map_leaves(function: Callable[[Any], Any], item: Any) -> Any:
    """Apply ``function`` to all that nested tuples, lists and dicts hold.

    A container in which nothing changes stays the same object: the function may mean to append to it.
    """
    cls = type(item)
    is_record = isinstance(item, tuple) and hasattr(cls, "_make") and cls is not Slot
    if cls not in (tuple, list, dict) and not is_record:
        return function(item)
    old = list(item.values() if cls is dict else item)
    new = [map_leaves(function, entry) for entry in old]
    if all(one is other for one, other in zip(old, new, strict=True)):
        return item
    return dict(zip(item, new, strict=True)) if cls is dict else cls._make(new) if is_record else cls(new)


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
    if isinstance(result, tuple) and any(isinstance(item, np.ndarray | Array) for item in result):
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
    """Run ``fn`` on a host worker once the handles among its arguments are ready. Gives a handle for its result."""
    if not callable(fn):
        raise TypeError(f"submit() takes a function, not {type(fn).__name__}")
    arrays: list[Any] = []

    def take(item: Any) -> Any:
        if not isinstance(item, Array) and (type(item) is not np.ndarray or item.dtype == object):
            return item
        arrays.append(item)
        return Slot(len(arrays) - 1)

    call = _BoundCall(fn, map_leaves(take, args), map_leaves(take, kwargs))
    return wrap(apply(_SUBMIT_ASYNC if is_async(fn) else _SUBMIT, [*values(*arrays), call])[0])
