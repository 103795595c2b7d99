"""Finding elements, and picking them by what was found."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._base.array_spec import Result, Shape, Spec
from .definitions import define, define_reduction, probed, size
from .inference import miniature
from .reductions import reduced_shape

_INDEX = np.dtype(np.intp)


def _zeros(spec: Spec) -> Any:
    """A stand-in that is also a valid index."""
    return miniature(spec) if spec.weak is not None else np.zeros_like(miniature(spec))


def _positions(*specs: Spec) -> Result:
    return None, _INDEX


define(np.nonzero, probed(np.nonzero, lambda spec: [None] * len(spec.shape)), outputs=np.ndim, cost=4)
define(np.flatnonzero, _positions, infer_partly=_positions, cost=4)
define(np.argwhere, _positions, infer_partly=_positions, cost=4)


def _count_nonzero(array: Any, **attrs: Any) -> Any:
    count = np.count_nonzero(array, **attrs)
    return np.intp(count) if type(count) is int else count


def _counted_shape(spec: Spec, *, axis: Any = None, keepdims: bool = False) -> Shape:
    return reduced_shape(spec.shape, axis, keepdims)


define_reduction(np.count_nonzero, _counted_shape, kernel=_count_nonzero)


def _searched_shape(table: Spec, keys: Spec, *, side: str = "left", sorter: Spec | None = None) -> Shape:
    if sorter is not None and sorter.shape != table.shape:
        raise ValueError("sorter.size must equal a.size")
    return keys.shape


def _search_cost(table: Spec, keys: Spec, **attrs: Any) -> float:
    # A table that is strided, or of another dtype than the keys, is copied first.
    return size(table) + 4 * size(keys) * math.log2(size(table) + 2)


define(
    np.searchsorted,
    probed(np.searchsorted, _searched_shape, stand_in=_zeros),
    arrays=2,
    optional=["sorter"],
    cost=_search_cost,
    infer_partly=lambda table, keys, *sorter, **attrs: (keys.shape, _INDEX),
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


define(np.take_along_axis, probed(np.take_along_axis, _taken_shape, stand_in=_zeros), arrays=2, cost=8)
