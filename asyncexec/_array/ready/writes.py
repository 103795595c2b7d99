"""Writes on the ready path: NumPy's own assignment, to a buffer that nobody else holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.interruptions import raise_if_foreign
from ..._base.ndarrays import (
    COMPILED,
    call_two,
    call_with,
    elements,
    float_kind,
    is_plain,
    is_same_view,
    is_writable,
    item_at,
    rank,
    set_at,
)
from ..._base.thresholds import MOST_FUSABLE
from ..._fusion.direct import update_small
from ..._placement.scope import current_scope
from ..._runtime.call_lock import CALL_LOCK
from ..._runtime.runtime import Runtime
from ..._scheduler.node import next_node_id
from ..dispatch import ALONE, FUSABLE, runs_now
from ..formulas import Formula, reads
from ..op import LINEAR, Op
from ..state import HandleState
from ..storage import OWNED, compute_here
from .elementwise import combined, formula_of, is_worth_deferring
from .indexing import BASIC, NOT_READY, kind_of, picking_cost, plain_key
from .operands import data_of, is_cheap, key_version, runtime_for, version_of

_NDARRAY, _SET_ITEM = np.ndarray, np.ndarray.__setitem__
_NOT_READY, _BASIC, _LINEAR, _ALONE, _FUSABLE = NOT_READY, BASIC, LINEAR, ALONE, FUSABLE  # as C numbers
_OWNED, _LONG_COPY = OWNED, MOST_FUSABLE
_IN_PLACE = object()  # in place of options: the action is an operator such as ``+=``

_writes_under_way = 0


def claim(handle: HandleState) -> Any:
    """The array to write, if its buffer is ready and nobody else's. ``write`` makes sure that it still is."""
    if handle._ready() is None or handle._storage is None:
        return None
    if handle._storage.state != _OWNED:
        with CALL_LOCK:
            if not handle._storage.reclaim():
                return None
    return handle._layout()


def write(
    handle: HandleState, runtime: Runtime, root: Any, sources: Any, versions: int, action: Any, args: Any, options: Any
) -> bool:
    """Call ``action``, which writes to ``root``, unless another thread has used that or written to the sources."""
    global _writes_under_way
    storage = handle._storage
    assert storage is not None
    with CALL_LOCK:
        storage.before_write()
        if storage.state != _OWNED or storage.root is not root or key_version(sources) != versions:
            return False
        try:
            storage.writing += 1
            _writes_under_way += 1
            storage.node_id = next_node_id()
            if action is _SET_ITEM:
                set_at(args[0], args[1], args[2])
            elif type(action) is Formula:
                compute_here(action, args[0], runtime)
            elif options is not _IN_PLACE:
                call_with(action, args, options)
            elif not update_small(action, args[0], args[1]):
                call_two(action, args[0], args[1])
        finally:
            storage.writing = max(0, storage.writing - 1)
            _writes_under_way = max(0, _writes_under_way - 1)
    runtime.ready_ops += 1
    return True


def set_item(handle: HandleState, key: Any, value: Any) -> bool:
    runtime = runtime_for(handle)
    if runtime is None:
        return False
    plain = key
    kind = kind_of(key)
    sources = value
    if kind == _NOT_READY:
        sources = (value, *key) if type(key) is tuple else (value, key)
    versions = key_version(sources)
    if kind == _NOT_READY:
        plain = plain_key(key)
        kind = kind_of(plain)
    if kind == _BASIC and formula_of(value) is not None and write_formula(handle, runtime, plain, None, value):
        return True
    source = data_of(value)
    array = None if source is None or kind == _NOT_READY else claim(handle)
    if array is None:
        return False
    root = handle._root
    if kind != _BASIC:
        if not runs_now(runtime, picking_cost(array, plain), _ALONE):
            return False
    elif not _picks_one(array, plain):
        try:
            array, plain = item_at(array, plain), Ellipsis
        except Exception as error:
            raise_if_foreign(error)
            return False
        if type(array) is not _NDARRAY:
            return False
        if is_plain(source) and is_same_view(array, source) and is_writable(array):
            return True  # the last step of ``x[i] += y``
        # A long copy is better shared, and would hold the call lock.
        kind = _ALONE if elements(array) < _LONG_COPY else _FUSABLE
        if not runs_now(runtime, elements(array), kind):
            return False
    elif not runs_now(runtime, 0, _ALONE):
        return False
    elif COMPILED and not _writes_under_way and _set_element(handle, array, root, plain, source):
        runtime.ready_ops += 1
        return True
    return write(handle, runtime, root, sources, versions, _SET_ITEM, (array, plain, source), None)


def write_formula(handle: HandleState, runtime: Runtime, key: Any, op: Op | None, value: Any) -> bool:
    """Compute ``value``, or with an op its update of the handle, straight into the target."""
    storage = handle._storage
    # A write holds the call lock, which a thread that computes beside an event loop must leave free.
    if storage is None or current_scope().call is not None or reads(formula_of(value), storage):
        return False
    array = claim(handle)
    if array is None:
        return False
    root = handle._root
    try:
        target = array if op is not None else item_at(array, key)
    except Exception as error:
        raise_if_foreign(error)
        return False
    if type(target) is not _NDARRAY or not is_writable(target):
        return False
    with CALL_LOCK:
        formula = formula_of(value) if op is None else combined(op, handle, value)
        operation = None if formula is None or formula.site is None else formula.operation  # else it is worth keeping
        if formula is None or operation is None or operation.kind != float_kind(target):
            return False
        if formula.shape != target.shape or not is_worth_deferring(runtime, formula):
            return False
        return write(handle, runtime, root, None, 0, formula, (target,), None)


def _picks_one(array: Any, key: Any) -> bool:
    """Of a basic key."""
    if type(key) is not tuple:
        return rank(array) == 1 and type(key) is not slice and key is not None and key is not Ellipsis
    for entry in key:
        if type(entry) is slice or entry is None or entry is Ellipsis:
            return False
    return len(key) == rank(array)


def _set_element(handle: HandleState, array: Any, root: Any, key: Any, number: Any) -> bool:
    """Compiled, this needs no lock: nothing in it lets another thread run."""
    storage = handle._storage
    if storage is None or type(number) is _NDARRAY or storage.state != _OWNED or storage.root is not root:
        return False
    if storage.is_in_formula:
        return False
    try:
        set_at(array, key, number)
    except Exception as error:
        raise_if_foreign(error)
        return False
    storage.node_id = next_node_id()
    return True


def update(handle: HandleState, op: Op, other: Any) -> bool:
    """An operator in place."""
    runtime = runtime_for(handle)
    if runtime is None:
        return False
    if formula_of(other) is not None and write_formula(handle, runtime, None, op, other):
        return True
    versions = version_of(other)
    source = data_of(other)
    array = None if source is None else claim(handle)
    if array is None or not is_cheap(runtime, op, array, source):
        return False
    return write(handle, runtime, handle._root, other, versions, op.function, (array, source), _IN_PLACE)


def compute_into(handle: HandleState, op: Op, inputs: tuple[Any, ...], out: Any) -> bool:
    """A ufunc of one or two operands with ``out``, which is a handle or a NumPy array."""
    runtime = runtime_for(handle)
    if runtime is None:
        return False
    versions = key_version(inputs)
    arrays = [data_of(item) for item in inputs]
    if arrays[0] is None or arrays[-1] is None:
        return False
    if isinstance(out, HandleState):
        target = out
        array = claim(target)
        if array is None or op.growth != _LINEAR or not is_cheap(runtime, op, array, None):
            return False
        return write(target, runtime, target._root, inputs, versions, op.function, tuple(arrays), {"out": array})
    if not is_plain(out) or op.growth != _LINEAR or current_scope().strict:
        return False
    if not runs_now(runtime, op.weight * elements(out), _ALONE):
        return False
    with CALL_LOCK:  # there is no second try, so no writer may begin meanwhile
        if key_version(inputs) != versions:
            return False
        call_with(op.function, tuple(arrays), {"out": out})
    return True
