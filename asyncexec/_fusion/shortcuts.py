"""NumPy's calls, by way of ``routines`` where those apply. As kernels, they take other libraries' arrays too."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._base.thresholds import FOR_SIX_OPS, SHORT_ROW
from . import routines


def _is_large(array: Any) -> bool:
    return type(array) is np.ndarray and array.size >= FOR_SIX_OPS


def _is_axis_of(array: Any, axis: Any) -> bool:
    return type(axis) is int and -array.ndim <= axis < array.ndim


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    is_simple = _is_large(a) and type(shift) is int and _is_axis_of(a, axis)
    result = routines.roll(a, shift, axis % a.ndim) if is_simple else None
    return np.roll(a, shift, axis) if result is None else result


def subscript(array: Any, key: tuple[Any, ...]) -> Any:
    result = None
    if key and _is_large(key[0]):
        result = routines.compress(array, key[0]) if len(key) == 1 else routines.gather(array, *key)
    return array[key] if result is None else result


def sum_along(array: Any, **options: Any) -> Any:
    if type(array) is not np.ndarray:
        return np.sum(array, **options)
    axis, keeps = options.get("axis"), options.get("keepdims", False)
    if _is_large(array) and _is_axis_of(array, axis) and type(keeps) is bool and options.keys() <= {"axis", "keepdims"}:
        axis %= array.ndim  # type: ignore[operator]
        is_short = math.prod(array.shape[axis + 1 :]) <= SHORT_ROW
        if is_short and (result := routines.sum_over(array, axis, axis, keeps)) is not None:
            return result
    return array.sum(**options)
