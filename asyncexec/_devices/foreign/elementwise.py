"""Ufuncs. Operands are cast to the dtypes of NumPy's own loop first, so no library's promotion rules matter."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.array_spec import DType
from .calls import Compute, NumpyCall
from .layout import Resident, inverse
from .unsupported import UnsupportedError, require

# NumPy takes these short cuts too, and they differ from a power at infinities and signed zeros.
_POWERS: dict[float, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}


def loop_dtype(ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None) -> tuple[DType, DType]:
    """The one dtype that NumPy converts the operands to, and the dtype of its first result."""
    given: list[Any] = [
        item.dtype
        if type(item) is Resident
        else type(item)
        if type(item) in (int, float, complex)
        else np.result_type(item)
        for item in operands
    ]
    dtypes = _resolve(ufunc, tuple(given), None if dtype is None else np.dtype(dtype))
    require(len(set(dtypes[: ufunc.nin])) == 1)
    return dtypes[0], dtypes[ufunc.nin]


@functools.lru_cache(maxsize=4096)
def _resolve(ufunc: np.ufunc, given: tuple[Any, ...], dtype: DType | None) -> tuple[DType, ...]:
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    return ufunc.resolve_dtypes(given + (None,) * ufunc.nout, signature=signature)


def translate_ufunc(call: NumpyCall, *operands: Any, dtype: Any = None) -> Compute:
    ufunc, library, xp = call.function, call.library, call.xp
    require(ufunc.signature is None)
    loop, _ = loop_dtype(ufunc, operands, dtype)
    if ufunc is np.power:
        exponent = operands[1]
        # NumPy raises for a negative power of integers.
        require(loop.kind != "i" or (type(exponent) is not Resident and exponent >= 0))
        if loop.kind in "fc" and type(exponent) in (int, float) and exponent in _POWERS:
            ufunc, operands = _POWERS[exponent], operands[:1]
    function = library.loop(ufunc, loop) if library.can_hold(loop) else None
    if function is None:
        raise UnsupportedError

    def compute() -> Any:
        arrays = [library.operand(item, loop) for item in operands]
        order = call.order
        if order is None or ufunc.nout > 1:
            return function(*arrays)
        # Computed in the result's own order, which saves a copy.
        turned = [
            xp.permute_dims(xp.reshape(array, (1,) * (len(order) - array.ndim) + tuple(array.shape)), order)
            if array.ndim
            else array
            for array in arrays
        ]
        return xp.permute_dims(function(*turned), inverse(order))

    return compute
