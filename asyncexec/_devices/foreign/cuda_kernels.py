"""Ufuncs whose CuPy versions give other values than NumPy's: at infinities, in 64 bits, or for large quotients."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ..._base.array_spec import DType

# The remainder is exact, and the quotient follows from it. Dividing first would round.
_DIVIDE_FLOATS = """
    T rest = fmod(a, b);
    T quotient = (a - rest) / b;
    if (rest != 0 && (b < 0) != (rest < 0)) { rest += b; quotient -= 1; }
"""
_FLOATS = {
    np.remainder: _DIVIDE_FLOATS + "c = rest == 0 ? copysign((T) 0, b) : rest",
    np.floor_divide: _DIVIDE_FLOATS
    + """
    T whole = floor(quotient);
    c = b == 0 ? a / b : quotient == 0 ? copysign((T) 0, a / b) : quotient - whole > (T) 0.5 ? whole + 1 : whole
    """,
}
_COUNT_FITS = "(unsigned long long) b < 8 * sizeof(T)"
_INTEGERS = {
    np.fmod: "c = b == 0 || (b < 0 && b == (T) -1) ? (T) 0 : (T) (a % b)",
    np.left_shift: f"c = {_COUNT_FITS} ? (T) ((unsigned long long) a << b) : (T) 0",
    np.right_shift: f"c = {_COUNT_FITS} ? (T) (a >> b) : (T) (a < 0 ? -1 : 0)",
}


def own_kernel(ufunc: np.ufunc, dtype: DType) -> Callable[..., Any] | None:
    sources: dict[Any, str] = _INTEGERS if dtype.kind in "iu" else _FLOATS if dtype.char in "fd" else {}
    source = sources.get(ufunc)
    if source is None:
        return None
    return functools.partial(_launch, cupy.ElementwiseKernel("T a, T b", "T c", source, f"numpy_{ufunc.__name__}"))


def _launch(kernel: Any, a: Any, b: Any, out: Any = None) -> Any:
    return kernel(a, b) if out is None else kernel(a, b, out)
