"""Trying a library's elementwise functions against NumPy's, on the values where they tend to differ."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import DType
from ..._base.interruptions import raise_if_from_handler
from .library import Library

# In units of the dtype's precision.
_TOLERANCE = 16


def awkward_values(dtype: DType) -> NDArray[Any]:
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 100, limits.max, *([-1, -3, limits.min + 1] if limits.min else [])], dtype)
    if dtype.kind == "c":
        return np.array([1, 0.5 + 0.25j, -1.5 + 2j, -0.25 - 3j, 2j + 0.125], dtype)
    return np.array([0.0, -0.0, 0.5, 1, -1, 2.5, -3.5, 10, np.inf, -np.inf, np.nan], dtype)


def awkward_operands(ufunc: np.ufunc, dtype: DType) -> list[NDArray[Any]]:
    """Every combination of those values for which NumPy raises nothing."""
    values = awkward_values(dtype)
    operands = [grid.ravel() for grid in np.meshgrid(*[values] * ufunc.nin)]
    if ufunc is np.power and dtype.kind in "iu":
        operands[1] = operands[1] % 8
    return operands


def is_close(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    if actual.shape != expected.shape or expected.dtype.kind not in "fc":
        return np.array_equal(actual, expected)
    tolerance = _TOLERANCE * float(np.finfo(expected.dtype).eps)
    return np.allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def agrees(library: Library, ufunc: np.ufunc, function: Callable[..., Any], dtype: DType) -> bool:
    operands = awkward_operands(ufunc, dtype)
    with np.errstate(all="ignore"):
        expected = ufunc(*operands)
        try:
            given = function(*map(library.to_device, operands))
            return is_close(library.to_host(library.cast(given, expected.dtype)), expected)
        except Exception as error:
            raise_if_from_handler(error)
            return False
