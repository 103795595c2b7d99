"""``h[key]`` on the ready path, and what a key selects."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.interruptions import raise_if_foreign
from ..._base.ndarrays import (
    broadcast_elements,
    elements,
    is_number,
    is_plain,
    item_at,
    length,
    rank,
)
from ..._base.scalars import element_at
from ..._placement.scope import current_scope
from ..dispatch import ALONE, runs_now
from ..pacing import watch_loop
from ..state import HandleState, wrap_fresh
from ..storage import SHARED
from .operands import data_of, finish, key_version, placed, runtime_for

# What a key selects: a view or an element, or a copy by integer arrays or by masks.
NOT_READY, BASIC, PICKED, MASKED = range(4)
_NOT_READY, _BASIC, _PICKED, _MASKED, _ALONE = NOT_READY, BASIC, PICKED, MASKED, ALONE  # as C numbers

_NDARRAY, _INTS = np.ndarray, frozenset({int})
_SHARED, _LONGEST_LIST = SHARED, 1024


def kind_of(key: Any) -> int:
    """Of a key that holds no handles. NumPy itself asks a slice's ends for their values."""
    if type(key) is not tuple:
        return _kind_of_entry(key)
    kind = _BASIC
    entries = key
    for entry in entries:
        own = _kind_of_entry(entry)
        if own == _NOT_READY:
            return own
        kind = max(kind, own)
    return kind


def _kind_of_entry(entry: Any) -> int:
    if type(entry) is int or type(entry) is slice or entry is None or entry is Ellipsis:
        return _BASIC
    if is_plain(entry):
        return _MASKED if entry.dtype.kind == "b" else _PICKED
    return _BASIC if is_number(entry) and isinstance(entry, np.integer) else _NOT_READY


def plain_key(key: Any) -> Any:
    """With the data of each handle that is ready, and an array for a short list of integers."""
    if type(key) is tuple:
        return tuple([entry if type(entry) is tuple else plain_key(entry) for entry in key])
    if type(key) is list and 0 < len(key) <= _LONGEST_LIST and _INTS.issuperset(map(type, key)):
        return np.array(key)
    data = data_of(key)
    return key if data is None else data


def picking_cost(array: Any, key: Any) -> float:
    """A bound. Slices count as whole axes."""
    entries = key if type(key) is tuple else (key,)
    cost = float(elements(array))
    widest = None
    axis = 0
    for entry in entries:
        if entry is Ellipsis:
            axis = max(axis, rank(array) - len(entries) + axis + 1 + sum([other is None for other in entries]))
        elif entry is not None:
            if type(entry) is not slice:
                if axis >= rank(array) or (is_plain(entry) and entry.dtype.kind == "b"):
                    return 4.0 * elements(array) * (1 if len(entries) == 1 else max(1, elements(entries[-1])))
                cost *= broadcast_elements(widest, entry) / max(1, elements(widest)) / max(1, length(array, axis))
                widest = entry if elements(entry) > elements(widest) else widest
            axis += 1
    return 4 * cost


def get_item(handle: HandleState, key: Any) -> Any:
    runtime = runtime_for(handle)
    if runtime is None:
        return None
    storage = handle._storage
    if storage is not None and storage.state >= _SHARED and storage.root is handle._root and handle._value is None:
        result = None if storage.writing or storage.pinned else element_at(handle._numpy, key)
        if result is not None:
            watch_loop(runtime, 0)
            runtime.ready_ops += 1
            return wrap_fresh(result, runtime)
    versions = handle._version()
    data = handle._ready()
    array = handle._layout() if data is None else data
    root = handle._root
    if root is None or array is None:
        return None
    plain = key
    kind = kind_of(key)
    if kind == _NOT_READY:
        versions += key_version(key)
        plain = plain_key(key)
        kind = kind_of(plain)
    if kind == _MASKED and (not runtime.has_only_host or current_scope().strict):
        return None  # what is refused, and where later ops are placed, must not depend on timing
    if kind != _BASIC and (
        kind == _NOT_READY or data is None or not runs_now(runtime, picking_cost(array, plain), _ALONE)
    ):
        return None
    try:
        result = item_at(array, plain)
    except Exception as error:
        raise_if_foreign(error)
        return None
    if kind == _BASIC and type(result) is _NDARRAY:
        return handle._of_view(result, root)
    if data is None or versions != handle._version() + (0 if plain is key else key_version(key)):
        return None
    made = finish(result, runtime) if runs_now(runtime, 0, _ALONE) else None
    if kind != _BASIC:
        return placed(made, handle, key)
    if made is not None and handle._is_pinned():  # an element stays with its array, whatever is requested
        made._pin()
    return made
