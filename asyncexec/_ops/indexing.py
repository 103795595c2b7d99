"""``h[key]`` and ``h[key] = value``."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .._array.apply import apply
from .._array.array import Array, holds_arrays, runtime_beside
from .._array.handle import Handle, method, wrap
from .._array.keys import NUMBER_TYPES, Canonical
from .._array.transfers import host_value
from .._array.views import view, view_op
from .._array.writes import Write, spec_for, write_operands
from .._base.array_spec import Result, Shape, Spec
from .._devices.host_kernels import to_array
from .._scheduler.node import Value
from .element_writes import set_element
from .index_keys import ARRAY, INTEGER, build_index, check_bounds, parse_index, selection
from .inference import viewed

_PLAIN_INTEGERS = frozenset({int, np.intp})
_AN_INTEGER = Spec((), np.dtype(int), int, True)


def _get(array: Any, *operands: Any, index: Canonical) -> Any:
    return array[build_index(index, operands)]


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


SLICE = view_op("getitem", _get, _infer, check=_check)
ELEMENT = view_op("getitem", _get, _infer, check=_check, is_view=False, scalar_result=True)
# Integers alone, in an array whose shape is unknown.
ELEMENT_OR_SLICE = view_op("getitem", _get, _infer, check=_check, scalar_result=True, drops_axes=True)
GATHER = view_op("getitem", _get, _infer, check=_check, is_view=False, scalar_result=True, anchors=(), cost=_cost)
# With an index that only the data show to be an integer or an array.
GATHER_OR_SLICE = view_op("getitem", _get_by_integers, _infer, scalar_result=True, drops_axes=True)
FIELD = view_op("getfield", _field, viewed(_field), infer_partly=None)


def _field_names(key: Any) -> Any:
    if isinstance(key, str):
        return str(key)
    return tuple(key) if type(key) is list and key and all(isinstance(name, str) for name in key) else None


@method("__getitem__", on=Array)
def getitem(array: Array, key: Any) -> Handle:
    if (names := _field_names(key)) is not None:
        return view(array, FIELD, (), {"names": names})
    index, operands = parse_index(array, key)
    attrs = {"index": index}
    if ARRAY in index:
        if all(map(_may_be_integer, operands)):
            return view(array, GATHER_OR_SLICE, operands, attrs, aliases=_integers_give_array)
        return wrap(apply(GATHER, [array._current(), *operands], attrs)[0])
    if index.count(INTEGER) < len(index):
        return view(array, SLICE, operands, attrs, keeps_scalar=False)
    array_type = array._type()
    if array_type.shape is None or array_type.dtype is None:
        return view(array, ELEMENT_OR_SLICE, operands, attrs, aliases=_gives_array)
    if len(index) != len(array_type.shape):
        return view(array, SLICE, operands, attrs)
    if array_type.dtype.names is not None:  # one record is a view, where one number is a copy
        return view(array, SLICE, operands, {"index": Canonical((*index, ...))})
    return wrap(apply(ELEMENT, [array._current(), *operands], attrs)[0])


def _set(target: Any, value: Any, *operands: Any, index: Canonical) -> None:
    target[build_index(index, operands)] = value


SETITEM = Write("setitem", _set)


@method("__setitem__")
def setitem(array: Handle, key: Any, value: Any) -> None:
    entries = key if type(key) is tuple else (key,)
    if _PLAIN_INTEGERS.issuperset(map(type, entries)):
        if set_element(array, entries, value):
            return
    elif _field_names(key) is not None:
        array, key = array[key], ...
    index, operands = parse_index(array, key)
    if type(value) is Handle and _is_that_view(value, array, index, operands):
        return  # the last step of ``x[i] += y``
    array_type = array._type()
    source = assigned_operand(array, value)
    cost = math.inf
    specs = tuple([_AN_INTEGER if type(operand) is int else spec_for(operand) for operand in operands])
    if array_type.shape is not None and all(spec.shape is not None and spec.dtype is not None for spec in specs):
        shape, cost, axes = selection(array_type.shape, index, specs)
        check_bounds(array_type.shape, axes, operands)
        if type(source) not in NUMBER_TYPES:
            _check_fits(spec_for(source).shape, shape, index, array_type.shape)
    SETITEM(array, [source, *operands], {"index": index}, cost=cost)


def _is_that_view(value: Handle, array: Handle, index: Canonical, operands: list[Any]) -> bool:
    path = value._path
    if path is None or path.step is None or path.parent is not array._path or not path.writable:
        return False
    op, extras, attrs, aliases = path.step
    return op is SLICE and aliases is None and attrs["index"] == index and extras == tuple(operands)


def assigned_operand(array: Handle, value: Any) -> Any:
    """The operand for ``value``. Scalars and lists are converted as an assignment to ``array`` converts them."""
    if type(value) is Handle:
        return value
    dtype = array._type().dtype
    if dtype is not None and not isinstance(value, Array | np.ndarray) and not holds_arrays(value):
        if type(value) in NUMBER_TYPES:
            with np.errstate(all="ignore"):
                np.empty((), dtype)[()] = value.real if isinstance(value, np.generic) and dtype.kind != "c" else value
            return value
        return host_value(to_array(value, dtype, copy=True, what="the value"), runtime_beside([array]))
    return write_operands(array, value)[0]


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
