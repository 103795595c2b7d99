"""NumPy's inner loops. The way to them is unstable, so it is tried out before anything relies on it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from .._base.array_spec import DType
from .._base.interruptions import raise_if_foreign
from .._base.thresholds import LIGHT_UFUNCS
from . import block_loop
from .steps import CLIP_UFUNC

# On a block that is in cache, no wait for memory hides the time of a division or a root.
LIGHT = LIGHT_UFUNCS - {np.divide, np.sqrt} | {CLIP_UFUNC}


def inner_loop(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> Any:
    """The capsule of the loop for exactly these operand and result dtypes, if it runs without the interpreter."""
    # Another library's loop may raise, warn or keep state, whatever its flags say.
    is_numpys = ufunc is CLIP_UFUNC or any(vars(module).get(ufunc.__name__) is ufunc for module in (np, _umath_linalg))
    return _find(ufunc, dtypes) if is_numpys and are_reachable() else None


def _find(ufunc: Any, dtypes: tuple[DType, ...]) -> Any:
    try:
        resolved, capsule = _resolve(ufunc, dtypes)
    except Exception as error:  # there is no telling how another NumPy refuses
        raise_if_foreign(error)
        return None
    return capsule if resolved == dtypes and block_loop.is_usable(capsule) else None


def _resolve(ufunc: Any, dtypes: tuple[DType, ...]) -> tuple[Any, Any]:
    resolved, capsule = ufunc._resolve_dtypes_and_context(dtypes)
    ufunc._get_strided_loop(capsule)
    return resolved, capsule


@functools.cache
def are_reachable() -> bool:
    x = np.linspace(0.5, 4, 37)
    trials: list[tuple[np.ufunc, list[Any]]] = [
        (np.subtract, [x, x * x]),
        (np.exp, [x.astype(np.float32)]),
        (np.less, [np.arange(37), np.full(37, 9)]),
    ]
    for ufunc, operands in trials:
        expected = ufunc(*operands)
        arrays = [*operands, np.zeros_like(expected)]
        capsule = _find(ufunc, tuple(array.dtype for array in arrays))
        if capsule is None or not block_loop.call_loop(capsule, arrays) or not np.array_equal(arrays[-1], expected):
            return False
    return True
