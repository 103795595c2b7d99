"""Operators and simple ufuncs on the ready path: computed now, or put off as a step of a formula."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.interruptions import raise_if_foreign
from ..._base.ndarrays import (
    COMPILED,
    broadcast_elements,
    call_one,
    call_two,
    elements,
    float_kind,
    is_number,
    rank,
)
from ..._base.scalars import operate
from ..._base.thresholds import MOST_FORMULA_COST, WORTH_POOLING
from ..._fusion.direct import call_small
from ..._runtime.call_lock import CALL_LOCK
from ..._runtime.runtime import Runtime
from ..dispatch import ALONE, FUSABLE, Route, dispatch, runs_now
from ..formulas import Formula, combine, operand_for
from ..op import LINEAR, Op
from ..pacing import call_with_buffers, watch_loop
from ..state import HandleState, wrap_fresh
from ..storage import storage_for
from .operands import data_of, finish, is_cheap, is_requested, placed, runtime_for, version_of

if TYPE_CHECKING:
    import cython
else:
    from ..._base import directives as cython

_NDARRAY = np.ndarray
# As C numbers, where this is compiled.
_NOW, _DEFERRED, _QUEUED = int(Route.NOW), int(Route.DEFERRED), int(Route.QUEUED)
_LINEAR, _ALONE, _FUSABLE = LINEAR, ALONE, FUSABLE
_MOST_COST, _WORTH_POOLING, _ANY_SIZE = MOST_FORMULA_COST, WORTH_POOLING, float("inf")


def compute(handle: HandleState, op: Op, first: Any, second: Any) -> Any:
    """An operator or a ufunc. ``handle`` is one of the operands, and ``second`` is None if there is only one."""
    runtime = runtime_for(handle)
    if runtime is None:
        return None
    if handle._storage is None and op.scalar_code:
        result = operate(op.scalar_code, _free_number(first, handle), _free_number(second, handle))
        if result is not None and not is_requested():
            watch_loop(runtime, 0)
            runtime.ready_ops += 1
            return wrap_fresh(result, runtime)
    a, b = _number_of(first), _number_of(second)
    if a is not None and (b is not None or second is None):
        return placed(_compute_numbers(runtime, op, a, b), first, second)
    if op.square is not None and type(second) is int and second == 2 and _is_of_floats(handle):
        op, second = op.square, None
    versions = version_of(first) + version_of(second)
    a, b = _data_or_formula(first), None if second is None else _data_or_formula(second)
    if a is None or (b is None and second is not None):
        return None
    route = _route_of_step(runtime, op, a, b) if op.operations is not None else 0
    if route == _DEFERRED and (deferred := _defer(handle, runtime, op, first, second)) is not None:
        return placed(deferred, first, second)
    if route != _NOW or type(a) is Formula or type(b) is Formula:
        if route == _QUEUED:
            return None
        a, b = data_of(first), None if second is None else data_of(second)
        if a is None or (b is None and second is not None) or not is_cheap(runtime, op, a, b):
            return None
    try:
        result = None if op.loop is None else call_small(op.loop, a, b)
        if result is None and COMPILED and op.growth == _LINEAR and broadcast_elements(a, b) >= _WORTH_POOLING:
            result = call_with_buffers(runtime.host.pool, op.function, (a,) if b is None else (a, b))
        elif result is None:
            result = call_one(op.function, a) if b is None else call_two(op.function, a, b)
    except Exception as error:
        raise_if_foreign(error)
        return None
    if versions != version_of(first) + version_of(second):
        return None
    return placed(finish(result, runtime), first, second)


def _free_number(item: Any, model: HandleState) -> Any:
    """The number of a scalar handle that has no value, and so is not pinned. Other objects stay as they are."""
    if type(item) is not type(model):
        return item
    handle = item
    return handle._numpy if handle._storage is None and handle._value is None else None


def _number_of(item: Any) -> Any:
    """If it is one, or a handle that holds one."""
    if isinstance(item, HandleState):
        handle: HandleState = cython.cast(HandleState, item)
        return handle._numpy if handle._storage is None else None
    return item if type(item) is float or type(item) is int or (item is not None and is_number(item)) else None


def _compute_numbers(runtime: Runtime, op: Op, a: Any, b: Any) -> Any:
    """Numbers never change, so there is no writer to look out for."""
    try:
        result = call_small(op.loop, a, b) if op.function is op.loop else None
        if result is None:
            result = call_one(op.function, a) if b is None else call_two(op.function, a, b)
    except Exception as error:
        raise_if_foreign(error)
        return None
    if not is_number(result) or not runs_now(runtime, 0, _ALONE):
        return None
    runtime.ready_ops += 1
    return wrap_fresh(result, runtime)


def is_worth_deferring(runtime: Runtime, formula: Formula) -> bool:
    """Whether the caller may compute one more step of this size."""
    count = _elements_of(formula)
    return dispatch(runtime, count, _FUSABLE, count, _ANY_SIZE) == _DEFERRED


def formula_of(item: Any) -> Formula | None:
    """If it is a handle whose op was put off."""
    if isinstance(item, HandleState):
        handle: HandleState = cython.cast(HandleState, item)
        if handle._storage is not None and handle._path is None:
            return handle._storage.formula
    return None


def _is_of_floats(handle: HandleState) -> bool:
    return formula_of(handle) is not None or (handle._storage is not None and float_kind(handle._numpy) >= 0)


def _data_or_formula(item: Any) -> Any:
    formula = formula_of(item)
    return data_of(item) if formula is None else formula


def _route_of_step(runtime: Runtime, op: Op, a: Any, b: Any) -> int:
    """For an op that may be a step of a formula, on data or formulas."""
    if type(a) is Formula or type(b) is Formula:
        count = max(_elements_of(a), _elements_of(b))
        return dispatch(runtime, op.weight * count, _FUSABLE, count, _ANY_SIZE)
    count, largest = broadcast_elements(a, b), a if rank(a) and elements(a) >= elements(b) else b
    kind = float_kind(largest) if COMPILED and rank(largest) else -1
    return dispatch(runtime, op.weight * count, _FUSABLE, count, count * (8 if kind == 0 else 4 if kind == 1 else 0))


def _elements_of(item: Any) -> float:
    if type(item) is not Formula:
        return elements(item)
    formula, count = item, 1.0
    for length in formula.shape:
        count *= length
    return count


def _formula_operand(item: Any) -> Formula | None:
    """Call with the call lock held. A NumPy array cannot be one, since its owner may write to it."""
    if not isinstance(item, HandleState):
        return None if type(item) is _NDARRAY else operand_for(item, None)
    formula = formula_of(item)
    if formula is not None:
        return formula
    handle = item
    data = handle._ready()
    if data is None:
        return None
    if handle._storage is not None:
        if handle._storage.export is not None and handle._storage.live_export() is not None:
            return None
        handle._storage.is_in_formula = True
    return operand_for(data, handle._storage)


def combined(op: Op, first: Any, second: Any) -> Formula | None:
    """Call with the call lock held."""
    a = _formula_operand(first)
    b = None if second is None or a is None else _formula_operand(second)
    if a is None or (b is None and second is not None) or op.operations is None:
        return None
    return combine(op.operations, a, b, _MOST_COST)


def _defer(handle: HandleState, runtime: Runtime, op: Op, first: Any, second: Any) -> Any:
    for _ in range(2):
        with CALL_LOCK:
            formula = combined(op, first, second)
            if formula is not None:
                runtime.ready_ops += 1
                return handle._of_storage(storage_for(formula, runtime))
        if formula_of(first) is None and formula_of(second) is None:
            break
        data_of(first), data_of(second)  # computed, they may start a new formula
    return None
