"""Sorting, searching, sets and bins."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._array.array import Array, holds_arrays
from ..._array.keys import snapshot_attribute
from ..._array.op import LINEAR
from ..._array.state import HandleState
from ..._array.writes import Write, spec_for
from ..._base.array_spec import Result, Shape, Spec
from ..._base.op_def import OpDef
from ..definitions import Function, define, define_reduction, probed, size
from ..family import Family
from ..inference import flat_or_same, miniature, numpy_op
from ..outputs import call_or_write
from .reductions import reduced_shape

FAMILY = Family()

# Sorting and partitioning.

_SORT_COST = 16


def _probe(function: Callable[..., Any], array: Any, **attrs: Any) -> Any:
    return function(array, **(attrs | {"kth": np.zeros_like(attrs["kth"])} if "kth" in attrs else attrs))


def _shape(shape: Shape, *, axis: int | None, kth: Any = (), **attrs: Any) -> Shape:
    shape = flat_or_same(shape, axis=axis)
    length = shape[axis or 0]
    for position in np.ravel(kth) if math.prod(shape) else ():
        if not -length <= position < length:
            raise ValueError(f"kth(={position}) out of bounds ({length})")
    return shape


def _op(function: Callable[..., Any]) -> OpDef:
    probe = functools.partial(_probe, function)
    return numpy_op(function.__name__, function, _shape, probe=probe, cost=_SORT_COST, scalar_result=False)


SORT = _op(np.sort)
ARGSORT = _op(np.argsort)
PARTITION = _op(np.partition)
ARGPARTITION = _op(np.argpartition)
SORT_IN_PLACE = Write("sort", lambda target, **attrs: target.sort(**attrs))
PARTITION_IN_PLACE = Write("partition", lambda target, **attrs: target.partition(**attrs))


def _given(**options: Any) -> dict[str, Any]:
    return {name: option for name, option in options.items() if option is not None}


@FAMILY.compute(np.sort, kernel=SORT)
def sort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    return call_or_write(SORT, None, a, axis=axis, **_given(kind=kind, order=order, **options))


@FAMILY.compute(np.argsort, kernel=ARGSORT)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    return call_or_write(ARGSORT, None, a, axis=axis, **_given(kind=kind, order=order, **options))


@FAMILY.compute(np.partition, kernel=PARTITION)
def partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Any:
    return call_or_write(PARTITION, None, a, kth=kth, axis=axis, **_given(kind=kind, order=order))


@FAMILY.compute(np.argpartition, kernel=ARGPARTITION)
def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Any:
    return call_or_write(ARGPARTITION, None, a, kth=kth, axis=axis, **_given(kind=kind, order=order))


def _reorder(write: Write, handle: HandleState, **attrs: Any) -> None:
    spec = spec_for(handle)
    cost = math.inf
    if spec.shape is not None and spec.dtype is not None:
        _probe(write.action, miniature(spec), **attrs)
        cost = _SORT_COST * math.prod(_shape(spec.shape, **attrs))
    write(handle, (), snapshot_attribute(attrs), cost=cost)


@FAMILY.write(np.ndarray.sort, kernel=SORT)
def _sort_in_place(self: HandleState, axis: int = -1, kind: Any = None, order: Any = None, **options: Any) -> None:
    _reorder(SORT_IN_PLACE, self, axis=axis, **_given(kind=kind, order=order, **options))


@FAMILY.write(np.ndarray.partition, kernel=PARTITION)
def _partition_in_place(self: HandleState, kth: Any, axis: int = -1, kind: Any = None, order: Any = None) -> None:
    _reorder(PARTITION_IN_PLACE, self, kth=np.asarray(kth).tolist(), axis=axis, **_given(kind=kind, order=order))


# Finding elements, and picking them by what was found.

_INDEX = np.dtype(np.intp)


def _zeros(spec: Spec) -> Any:
    """A stand-in that is also a valid index."""
    return miniature(spec) if spec.weak is not None else np.zeros_like(miniature(spec))


def _positions(*specs: Spec) -> Result:
    return None, _INDEX


define(FAMILY, np.flatnonzero, _positions, infer_partly=_positions, cost=4, data_decide=True)
define(FAMILY, np.argwhere, _positions, infer_partly=_positions, cost=4, data_decide=True)


def _count_nonzero(array: Any, **attrs: Any) -> Any:
    count = np.count_nonzero(array, **attrs)
    return np.intp(count) if type(count) is int else count


def _counted_shape(spec: Spec, *, axis: Any = None, keepdims: bool = False) -> Shape:
    return reduced_shape(spec.shape, axis, keepdims)


define_reduction(FAMILY, np.count_nonzero, _counted_shape, kernel=_count_nonzero)


def _searched_shape(table: Spec, keys: Spec, *, side: str = "left", sorter: Spec | None = None) -> Shape:
    if sorter is not None and sorter.shape != table.shape:
        raise ValueError("sorter.size must equal a.size")
    return keys.shape


def _search_cost(table: Spec, keys: Spec, **attrs: Any) -> float:
    # A table that is strided, or of another dtype than the keys, is copied first.
    return size(table) + 4 * size(keys) * math.log2(size(table) + 2)


define(
    FAMILY,
    np.searchsorted,
    probed(np.searchsorted, _searched_shape, stand_in=_zeros),
    arrays=2,
    optional=["sorter"],
    raises=lambda table, keys, *sorter, **attrs: (ValueError,) if sorter else (),
    cost=_search_cost,
    infer_partly=lambda table, keys, *sorter, **attrs: (keys.shape, _INDEX),
    growth=LINEAR,
    weight=16,
)


def _taken_shape(spec: Spec, indices: Spec, *, axis: int | None = -1) -> Shape:
    if axis is None:
        return indices.shape
    axis = normalize_axis_index(axis, len(spec.shape))
    try:
        return np.broadcast_shapes((*spec.shape[:axis], 1, *spec.shape[axis + 1 :]), indices.shape)
    except ValueError:
        raise IndexError(
            f"shape mismatch: indices of shape {indices.shape} do not fit an array of shape {spec.shape}"
        ) from None


define(
    FAMILY,
    np.take_along_axis,
    probed(np.take_along_axis, _taken_shape, stand_in=_zeros),
    arrays=2,
    cost=8,
    raises=(IndexError,),
)


# Distinct elements, and membership.

_SET_COST = 32
_FLAGS = ("return_index", "return_inverse", "return_counts")


def _unique_outputs(array: Any, **attrs: Any) -> int | None:
    extras = sum(bool(attrs.get(flag)) for flag in _FLAGS)
    return 1 + extras if extras else None


def _unique_shapes(spec: Spec, *, axis: int | None = None, **attrs: Any) -> Any:
    inverse = spec.shape if axis is None else (spec.shape[axis],)
    extras = [inverse if flag == "return_inverse" else None for flag in _FLAGS if attrs.get(flag)]
    return [None, *extras] if extras else None


define(
    FAMILY,
    np.unique,
    probed(np.unique, _unique_shapes),
    outputs=_unique_outputs,
    cost=_SET_COST,
    scalar_result=False,
    data_decide=True,
)


def _define_unique(function: Function, *flags: str) -> None:
    options = dict.fromkeys(flags, True)
    infer = probed(function, lambda spec: _unique_shapes(spec, **options))
    count = _unique_outputs(None, **options)
    define(
        FAMILY,
        function,
        infer,
        outputs=count,
        named_results=True,
        cost=_SET_COST,
        data_decide=True,
        scalar_result=False,
    )


_define_unique(np.unique_values)
_define_unique(np.unique_counts, "return_counts")
_define_unique(np.unique_inverse, "return_inverse")
_define_unique(np.unique_all, *_FLAGS)

define(
    FAMILY,
    np.isin,
    probed(np.isin),
    arrays=2,
    cost=_SET_COST,
    scalar_result=False,
    infer_partly=lambda spec, candidates, **attrs: (spec.shape, np.dtype(bool)),
)


# Putting values into bins.


def _bincount_shape(shape: Shape, weights: Shape | None = None, *, minlength: int) -> None:
    if weights is not None and weights != shape and shape != (0,):
        raise ValueError("The weights and list don't have the same length.")


def _bincount_partly(*specs: Spec, minlength: int) -> Result:
    return None, np.dtype(np.intp) if len(specs) == 1 else None  # weighted counts of nothing are integers


def _bincount_probe(x: Any, weights: Any = None, *, minlength: int) -> Any:
    return np.bincount(x, weights, min(minlength, 1))


BINCOUNT = numpy_op(
    "bincount",
    np.bincount,
    _bincount_shape,
    probe=_bincount_probe,
    infer_partly=_bincount_partly,
    raises=(ValueError,),
    cost=4,
    scalar_result=False,
)
DIGITIZE = numpy_op("digitize", np.digitize, lambda shape, bins, right: shape, cost=16, raises=(ValueError,))


@FAMILY.compute(np.bincount, kernel=BINCOUNT, sized="minlength", data_decide=True)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    if not isinstance(x, Array) and not holds_arrays(x) and not np.size(x):
        return NotImplemented  # an empty list counts as integers
    return call_or_write(BINCOUNT, None, *((x,) if weights is None else (x, weights)), minlength=minlength)


@FAMILY.compute(np.digitize, kernel=DIGITIZE)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return call_or_write(DIGITIZE, None, x, bins, right=right)
