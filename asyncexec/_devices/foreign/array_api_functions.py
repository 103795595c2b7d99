"""The standard's functions, with guards where libraries differ from NumPy in ways that miniatures do not show."""

from __future__ import annotations

from typing import Any

import numpy as np

from .calls import Compute, NumpyCall, Table
from .functions import STANDARD, to_inexact
from .layout import Resident
from .unsupported import require

GUARDED = Table(STANDARD)


@GUARDED.translates(np.linalg.cholesky, np.linalg.eigvalsh)
def _from_lower_triangle(call: NumpyCall, a: Resident) -> Compute:
    """NumPy reads only the lower triangle, where JAX averages it with the upper one."""
    xp, dtype = call.xp, to_inexact(call, [a])
    require(call.library.can_hold(dtype))
    function = getattr(xp.linalg, call.function.__name__)

    def compute() -> Any:
        array = call.library.load(a, dtype)
        upper = xp.matrix_transpose(xp.tril(array, k=-1))
        result = function(xp.tril(array) + (xp.conj(upper) if dtype.kind == "c" else upper))
        require(bool(xp.all(xp.isfinite(result))))  # NumPy may have an error to raise
        return result

    return compute


@GUARDED.translates(np.max, np.min)
def _extreme(call: NumpyCall, a: Resident, *args: Any, **options: Any) -> Compute:
    """On large arrays JAX skips NaNs."""
    plain = STANDARD[call.function](call, a, *args, **options)
    if a.dtype.kind != "f":
        return plain
    xp, library = call.xp, call.library
    axis = args[0] if args else options.get("axis")

    def compute() -> Any:
        result = plain()
        holed = xp.any(xp.isnan(library.load(a)), axis=axis)
        return xp.where(xp.reshape(holed, result.shape), library.full((), np.nan, library.dtype_of(result)), result)

    return compute
