"""Calling NumPy itself, for the functions and arguments that have no op. This waits."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.op import positional_names
from .._array.state import HandleState, wrap
from .._devices.buffers import copy_with_strides
from .._ops.families.indexing import enqueue_setitem
from .conversions import as_result
from .exports import can_share, shared

# They change their first argument. Any other function gets read-only arrays, so a write can fail but not be lost.
_IN_PLACE = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
_ON_MEMORY = {np.shares_memory, np.may_share_memory}
_NUMPYS_OWN = np.ndarray.__array_function__
_parameters = functools.lru_cache(maxsize=1024)(positional_names)


def call_numpy(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], writes_first: bool = False
) -> Any:
    named = dict(zip(_parameters(function), args, strict=False), **kwargs)
    out = named.get("out")
    targets = list(out) if isinstance(out, tuple) else [out]
    if writes_first or function in _IN_PLACE or (function is np.nan_to_num and not named.get("copy", True)):
        targets.append(args[0] if args else next(iter(named.values())))
    if any(isinstance(item, Array) and not isinstance(item, HandleState) for item in targets):
        raise TypeError("a Variable changes only through assign(), assign_add() and assign_sub()")
    written = {
        id(item): (item, copy_with_strides(item._resolve())) for item in targets if isinstance(item, HandleState)
    }

    others = []

    def plain(item: Any) -> Any:
        if id(item) in written:
            return written[id(item)][1]
        if isinstance(item, Array):
            if function in _ON_MEMORY and isinstance(item, HandleState) and can_share(item):
                return shared(item)
            handle = item if isinstance(item, HandleState) else wrap(item._current())
            return as_result(handle, handle._resolve())
        if type(item) in (list, tuple):
            return type(item)(map(plain, item))
        if getattr(type(item), "__array_function__", _NUMPYS_OWN) is not _NUMPYS_OWN:
            others.append(item)
        return item

    options = {name: plain(item) for name, item in kwargs.items()}
    if "overwrite_input" in options:
        options["overwrite_input"] = False  # only a permission
    given = plain(args)
    # A handle inside some other container would bring the call straight back here. But a unit needs the dispatch.
    result = (function if others else getattr(function, "_implementation", function))(*given, **options)
    handles = {}
    for handle, array in written.values():
        enqueue_setitem(handle, ..., array)
        handles[id(array)] = handle
    if type(result) is tuple:
        return tuple(handles.get(id(item), item) for item in result)
    return handles.get(id(result), result)
