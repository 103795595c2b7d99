"""Calls that reach an op through a handle, and in NumPy would give a view of a NumPy array that is beside it.

An op takes a snapshot of such an array, so a write to its result would be lost. That result is NumPy's own instead.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array
from .._array.op import ANYTHING, VIEW, Op, positional_names
from .._placement.scope import current_scope


def call_keeping_views(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """``op.enqueue(*args, **kwargs)``, apart from such results."""
    if op.takes == ANYTHING:  # through ``like=``
        source = args[0] if args else kwargs.get("a", kwargs.get("object"))
        may_alias = kwargs.get("copy", op.function is np.array) is not True and "device" not in kwargs
        if may_alias and _is_writable_array(source) and current_scope().request is None:
            made = op.function(*args, **kwargs)
            if np.may_share_memory(made, source):
                return made
    results = op.enqueue(*args, **kwargs)
    if len(args) < 2 or type(results) not in (tuple, list) or not any(map(_is_writable_array, args)):
        return results
    gives_views = op.kind == VIEW or (op.aliases is not None and op.aliases(*args, **kwargs))
    if not gives_views or positional_names(op.function):
        return results
    # It takes any number of arrays and gives a view of each, for which the others' shapes are enough.
    views = op.function(*map(_without_data, args), **kwargs)
    return type(results)(
        view if _is_writable_array(given) and np.may_share_memory(view, given) else result
        for given, view, result in zip(args, views, results, strict=True)
    )


def _is_writable_array(item: Any) -> bool:
    return issubclass(type(item), np.ndarray) and item.flags.writeable


def _without_data(item: Any) -> Any:
    return np.broadcast_to(np.zeros((), item.dtype), item.shape) if issubclass(type(item), Array) else item
