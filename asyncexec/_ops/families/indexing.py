"""Reading and writing elements by position."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._array.apply import apply
from ..._array.array import Array, converted, has_own_arithmetic, holds_arrays, runtime_beside
from ..._array.calls import call
from ..._array.keys import NUMBER_TYPES, Canonical
from ..._array.op import OUTER
from ..._array.ready.indexing import get_item
from ..._array.state import HandleState, wrap
from ..._array.transfers import host_value
from ..._array.views import view, view_op
from ..._array.writes import Write, spec_for, write_operands
from ..._base.array_spec import Result, Shape, Spec
from ..._base.ndarrays import is_same_view
from ..._base.op_def import Attrs, Blockwise, Errors, OpDef
from ..._devices.host_kernels import to_array
from ..._fusion import program, shortcuts
from ..._fusion.program import CAST
from ..._placement.scope import current_scope
from ..._runtime.call_lock import CALL_LOCK
from ..._scheduler.node import Value
from ..definitions import define, probed
from ..family import Family
from ..index_keys import (
    ARRAY,
    INTEGER,
    build_index,
    check_bounds,
    index_errors,
    parse_index,
    selection,
    unchecked_bounds,
)
from ..inference import broadcast, empty_dummy, viewed
from ..outputs import call_or_write

FAMILY = Family()

# ``h[key]`` and ``h[key] = value``.

_EVERYTHING = Canonical((...,))
_AN_INTEGER = Spec((), np.dtype(int), int, True)


def _get(array: Any, *operands: Any, index: Canonical) -> Any:
    key = build_index(index, operands)
    return shortcuts.subscript(array, key) if operands else array[key]


def _infer(spec: Spec, *specs: Spec, index: Canonical) -> Result:
    return selection(spec.shape, index, specs)[0], spec.dtype


def _check(spec: Spec, *operands: Any, index: Canonical) -> None:
    if int in map(type, operands):
        specs = tuple(operand if type(operand) is Spec else spec_for(operand) for operand in operands)
        check_bounds(spec.shape, selection(spec.shape, index, specs)[2], operands)


def _cost(spec: Spec, *specs: Spec, index: Canonical) -> float:
    return 4 * selection(spec.shape, index, specs)[1]


def _gives_array(array: Any, *operands: Any, index: Canonical) -> bool:
    return bool(array.ndim != len(index) or array.dtype.names is not None)


def _is_integer(operand: Any) -> bool:
    return type(operand) is int or (operand.ndim == 0 and operand.dtype.kind in "iu")


def _get_by_integers(array: Any, *operands: Any, index: Canonical) -> Any:
    return _get(array, *(int(operand) if _is_integer(operand) else operand for operand in operands), index=index)


def _integers_give_array(array: Any, *operands: Any, index: Canonical) -> bool:
    return all(map(_is_integer, operands)) and (len(operands) < len(index) or _gives_array(array, index=index))


def _may_be_integer(operand: Any) -> bool:
    if type(operand) is not Value:
        return type(operand) is int
    array_type = operand.type
    return array_type.scalar and (array_type.dtype is None or array_type.dtype.kind != "b")


def _field(array: Any, *, names: Any) -> Any:
    return array[names if isinstance(names, str) else list(names)]


SLICE = view_op("getitem", _get, _infer, check=_check, raises=index_errors)
ELEMENT = dataclasses.replace(SLICE, is_view=False, scalar_result=True)
# Integers alone, in an array whose shape is unknown.
ELEMENT_OR_SLICE = dataclasses.replace(SLICE, scalar_result=True, drops_axes=True)
GATHER = dataclasses.replace(ELEMENT, anchors=(), cost=_cost, picks_in_place=True)
# With an index that only the data show to be an integer or an array.
GATHER_OR_SLICE = view_op(
    "getitem", _get_by_integers, _infer, scalar_result=True, drops_axes=True, raises=(IndexError,)
)
RECORD = dataclasses.replace(SLICE)  # one record is a view, where one number is a copy
FIELD = view_op("getfield", _field, viewed(_field), infer_partly=None)


def _field_names(key: Any) -> Any:
    if isinstance(key, str):  # a handle for one too
        return str(key)
    return tuple(key) if type(key) is list and key and all(isinstance(name, str) for name in key) else None


def is_element(array: Array) -> bool:
    """Whether NumPy would have a scalar in its place, of whatever dtype."""
    if not isinstance(array, HandleState):
        return False
    step = array._path and array._path.step
    return array._is_scalar() or bool(step and step.op is RECORD)


def getitem(array: Array, key: Any) -> HandleState:
    """``array[key]``, by whichever route."""
    result = get_item(array, key) if isinstance(array, HandleState) else None
    return enqueue_getitem(array, key) if result is None else result


def enqueue_getitem(array: Array, key: Any) -> HandleState:
    if (dtype := array._type().dtype) is not None and dtype.kind in "SUTV" and is_element(array):
        if dtype.names is None and type(key) in (int, slice):
            return array._resolve()[()][key]  # type: ignore[attr-defined, no-any-return]
        key = dtype.names[key] if dtype.names is not None and type(key) in (int, np.intp) else key
        if (names := _field_names(key)) is not None:
            return getitem(view(array, FIELD, (), {"names": names}), ())
    if (names := _field_names(key)) is not None:
        return view(array, FIELD, (), {"names": names})
    index, operands = parse_index(array, key)
    attrs = {"index": index}
    if ARRAY in index:
        if all(map(_may_be_integer, operands)):
            return view(array, GATHER_OR_SLICE, operands, attrs, aliases=_integers_give_array)
        return wrap(apply(GATHER, [array._operand(), *operands], attrs)[0])
    if index.count(INTEGER) < len(index):
        return view(array, SLICE, operands, attrs, keeps_scalar=False)
    array_type = array._type()
    if array_type.shape is None or array_type.dtype is None:
        return view(array, ELEMENT_OR_SLICE, operands, attrs, aliases=_gives_array)
    if len(index) != len(array_type.shape):
        return view(array, SLICE, operands, attrs)
    if array_type.dtype.names is not None:
        return view(array, RECORD, operands, {"index": Canonical((*index, ...))})
    if isinstance(array, HandleState) and array._is_exported():  # so that only this element is copied
        array = view(array, SLICE, operands, {"index": Canonical((*index, ...))})
        operands, attrs = [], {"index": Canonical(())}
    return wrap(apply(ELEMENT, [array._operand(), *operands], attrs)[0])


def _set(target: Any, value: Any, *operands: Any, index: Canonical) -> None:
    target[build_index(index, operands)] = value


def _assign(target: Any, value: Any) -> None:
    target[...] = value


def _assign_blockwise(target: Spec, specs: Sequence[Spec], attrs: Attrs) -> Blockwise | None:
    [source] = specs
    # NumPy refuses a scalar that does not fit, where it would cast an array.
    may_not_fit = source.scalar and source.weak is None and not np.can_cast(source.dtype, target.dtype)
    return None if may_not_fit or len(source.shape) > len(target.shape) else Blockwise(CAST, target.dtype)


SETITEM = Write("setitem", _set)
ASSIGN = Write("setitem", _assign, _assign_blockwise)


def enqueue_setitem(array: HandleState, key: Any, value: Any) -> None:
    if _assign_to_view(array, key, value):
        return
    if type(key) is int and (dtype := array._type().dtype) is not None and dtype.names and is_element(array):
        key = dtype.names[key]
    if (names := _field_names(key)) is not None:
        array, key = view(array, FIELD, (), {"names": names}), ...
    index, operands = parse_index(array, key)
    if isinstance(value, HandleState):
        with CALL_LOCK:
            if _is_that_view(value, array, index, operands):
                return  # the last step of ``x[i] += y``
    array_type = array._type()
    source = assigned_operand(array, value)
    cost, raises = math.inf, _conversion_errors(source, array)
    specs = tuple([_AN_INTEGER if type(operand) is int else spec_for(operand) for operand in operands])
    if array_type.shape is not None and all(spec.shape is not None and spec.dtype is not None for spec in specs):
        shape, cost, axes = selection(array_type.shape, index, specs)
        raises += unchecked_bounds(array_type.shape, axes, operands)
        if type(source) not in NUMBER_TYPES:
            given = spec_for(source).shape
            _check_fits(given, shape, index, array_type.shape)
            if shape is None and given:  # only the mask tells whether they fit
                raises += ValueError, TypeError
    fills = all(entry is Ellipsis or entry == (None, None, None) for entry in index)
    SETITEM(array, [source, *operands], {"index": index}, cost=cost, raises=raises, fills=fills)


def _conversion_errors(source: Any, array: HandleState) -> Errors:
    """NumPy refuses a scalar that does not fit an integer, where it would cast an array."""
    spec, dtype = None if type(source) in NUMBER_TYPES else spec_for(source), array._type().dtype
    if spec is None or not spec.scalar or spec.dtype is None or dtype is None or dtype.kind not in "iu":
        return ()
    return () if np.can_cast(spec.dtype, dtype) else (ValueError, OverflowError)


def _assign_to_view(array: HandleState, key: Any, value: Any) -> bool:
    """Where the selection is a NumPy view, the write needs no index, and one plan serves wherever that view lies."""
    entries = key if type(key) is tuple else (key,)
    for entry in entries:
        if type(entry) is not slice and type(entry) is not int and entry is not Ellipsis and entry is not None:
            return False
    if not current_scope().is_usual or array._layout() is None:
        return False
    if len(entries) >= array.ndim and {int}.issuperset(map(type, entries)):
        return False  # one element
    target = getitem(array, key)
    if isinstance(value, HandleState):
        with CALL_LOCK:
            selected, given = target._layout(), value._layout()
            if value._storage is target._storage and is_same_view(selected, given) and selected.flags.writeable:
                return True  # the last step of ``x[i] += y``
    source = assigned_operand(target, value)
    shape = target.shape
    if type(source) not in NUMBER_TYPES and (given_shape := spec_for(source).shape) != shape:
        _check_fits(given_shape, shape, _EVERYTHING, shape)
    ASSIGN(target, [source], cost=math.prod(shape), raises=_conversion_errors(source, target), fills=True)
    return True


def _is_that_view(value: HandleState, array: HandleState, index: Canonical, operands: list[Any]) -> bool:
    path = value._path
    if path is None or path.step is None or path.parent is None or not path.writable:
        return False
    is_of_whole = path.parent.parent is None and path.parent.strided is None and not array._is_view()
    if path.parent is not array._path and not (is_of_whole and path.parent.storage is array._storage):
        return False
    op, extras, attrs, aliases = path.step
    return op is SLICE and aliases is None and attrs["index"] == index and extras == tuple(operands)


def assigned_operand(array: HandleState, value: Any) -> Any:
    """The operand for ``value``. Scalars and lists are converted as an assignment to ``array`` converts them."""
    if isinstance(value, HandleState):
        return value
    dtype = array._type().dtype
    if dtype is not None and not isinstance(value, Array | np.ndarray) and not holds_arrays(value):
        if type(value) in NUMBER_TYPES:
            with np.errstate(all="ignore"):
                np.empty((), dtype)[()] = value.real if isinstance(value, np.generic) and dtype.kind != "c" else value
            return value
        return host_value(to_array(value, dtype, copy=True, what="the value"), runtime_beside([array]))
    return write_operands(array, np.asarray(value) if has_own_arithmetic(type(value)) else value)[0]


@functools.lru_cache(maxsize=1024)
def _check_fits(source: Shape | None, selected: Shape | None, index: Canonical, shape: Shape) -> None:
    if source is None or selected is None:
        return
    if source and index.count(INTEGER) == len(index) == len(shape):
        raise ValueError("setting an array element with a sequence.")
    extra = max(0, len(source) - len(selected))
    pairs = zip(reversed(source[extra:]), reversed(selected), strict=False)
    if any(length != 1 for length in source[:extra]) or any(given not in (1, wanted) for given, wanted in pairs):
        raise ValueError(f"could not broadcast input array from shape {source} into shape {selected}")


# Picking elements: ``where`` and ``take``.


def _infer_where(*specs: Spec) -> Result:
    shapes = [spec.shape for spec in specs]
    dtype = None if any(spec.dtype is None for spec in specs[1:]) else np.where([], *map(empty_dummy, specs[1:])).dtype
    return None if None in shapes else broadcast(*shapes), dtype


def _where_blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    return None if result[1] is None else Blockwise(program.WHERE, result[1])


WHERE = OpDef("where", np.where, _infer_where, None, _infer_where, cost=2, scalar_result=False, fusion=_where_blockwise)


define(
    FAMILY,
    np.nonzero,
    probed(np.nonzero, lambda spec: [None] * len(spec.shape)),
    outputs=np.ndim,
    cost=4,
    data_decide=True,
)
nonzero = FAMILY.ops[np.nonzero].enqueue


@FAMILY.compute(np.where, kernel=WHERE, data_decide=True)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return call(WHERE, condition, *choices)


def _infer_take(spec: Spec, indices: Spec, *, axis: int | None, mode: str) -> Result:
    np.zeros(1).take(np.zeros(0, indices.dtype), mode=mode)  # type: ignore[call-overload]
    shape: Shape = (math.prod(spec.shape),) if axis is None else spec.shape or (1,)
    axis = normalize_axis_index(axis or 0, len(shape))
    result = shape[:axis] + indices.shape + shape[axis + 1 :]
    if shape[axis] == 0 and 0 not in result:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    return result, spec.dtype


def _check_take(spec: Spec, indices: Any, *, axis: int | None, mode: str) -> None:
    length = math.prod(spec.shape) if axis is None or not spec.shape else spec.shape[axis]
    if mode == "raise" and isinstance(indices, int | np.integer) and not -length <= indices < length:
        raise IndexError(f"index {indices} is out of bounds for axis {axis or 0} with size {length}")


def _take_cost(spec: Spec, indices: Spec, **attrs: Any) -> float:
    return 2 * math.prod(_infer_take(spec, indices, **attrs)[0] or ())


def _take_errors(spec: Spec, indices: Spec, *, axis: int | None, mode: str) -> Errors:
    return (IndexError,) if mode == "raise" else ()


TAKE = OpDef(
    "take",
    np.take,
    _infer_take,
    None,
    lambda spec, *_, **__: (None, spec.dtype),
    _check_take,
    _take_cost,
    raises=_take_errors,
)


@FAMILY.compute(np.take, kernel=TAKE, growth=OUTER)
def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Any:
    return call_or_write(TAKE, out, a, converted(indices, np.intp), axis=axis, mode=mode)
