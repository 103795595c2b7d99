"""Running totals along an axis, and their inverse."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.table import implements
from .._base.array_spec import Shape, Spec
from .broadcasting import as_handles
from .definitions import define, probed, size


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _running_shape(spec: Spec, *, axis: int | None = None, include_initial: bool = False, dtype: Any = None) -> Shape:
    shape = spec.shape or (1,)
    axis = normalize_axis_index(axis or 0, len(shape))
    return _with_length(shape, axis, shape[axis] + bool(include_initial))


define(np.cumulative_sum, probed(np.cumulative_sum, _running_shape), cost=4)
define(np.cumulative_prod, probed(np.cumulative_prod, _running_shape), cost=4)


def _diff_shape(spec: Spec, *, n: int, axis: int = -1, **ends: Spec) -> Shape:
    axis = normalize_axis_index(axis, len(spec.shape))
    length = spec.shape[axis]
    for name, end in ends.items():
        if end.shape and _with_length(end.shape, axis, 0) != _with_length(spec.shape, axis, 0):
            raise ValueError(f"{name} has shape {end.shape}, which must match {spec.shape} except along axis {axis}")
        length += end.shape[axis] if end.shape else 1
    return _with_length(spec.shape, axis, max(0, length - n))


def _diff_cost(spec: Spec, *, n: int, axis: int = -1, **ends: Spec) -> float:
    return n * sum(map(size, (spec, *ends.values())))


_infer_diff = probed(lambda array, n, **attrs: np.diff(array, min(n, 2), **attrs), _diff_shape)
_diff = define(np.diff, _infer_diff, optional=["prepend", "append"], cost=_diff_cost, by_value=True)


@implements(np.diff)
def diff(a: Any, n: Any = 1, *args: Any, **options: Any) -> Any:
    return as_handles(a)[0] if n == 0 else _diff(a, n, *args, **options)
