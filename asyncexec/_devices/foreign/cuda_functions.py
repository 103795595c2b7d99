"""What CuPy computes as NumPy does. Nothing can be tried at the call, since CuPy would first have to compile it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ..._base.array_spec import DType
from .calls import Compute, NumpyCall, Table
from .cuda_kernels import own_kernel
from .functions import NUMBERS, REAL, STANDARD, as_given, counterpart, to_common, to_complex, to_inexact, to_result
from .layout import Resident
from .unsupported import require

# Ufuncs, by the kinds of dtype on which CuPy's agree with them.
_UFUNCS = {
    "biufc": "add multiply equal not_equal absolute isnan isinf isfinite",
    "iufc": "subtract negative positive square conjugate",
    "biuf": """greater greater_equal less less_equal maximum minimum fmax fmin logical_and logical_or logical_xor
        logical_not floor ceil trunc""",
    "iuf": "power sign",
    "biu": "bitwise_and bitwise_or bitwise_xor invert",
    "iu": "floor_divide remainder gcd",
    "u": "lcm",
    "fc": "divide reciprocal sqrt exp log log10 sin cos tan sinh cosh tanh",
    "f": """exp2 expm1 log2 log1p cbrt arcsin arccos arctan arcsinh arccosh arctanh arctan2 hypot copysign signbit fabs
        rint logaddexp logaddexp2 deg2rad rad2deg degrees radians heaviside fmod float_power""",
}
_KINDS = {getattr(np, name): kinds for kinds, names in _UFUNCS.items() for name in names.split()}
SPECIAL = ("erf", "erfc", "expit", "logit", "ndtr")  # of scipy.special, for real floats


@functools.lru_cache(maxsize=4096)
def cupy_loop(ufunc: np.ufunc, dtype: DType) -> Callable[..., Any] | None:
    name = ufunc.__name__
    if name in SPECIAL and getattr(sys.modules.get("scipy.special"), name, None) is ufunc and dtype.kind == "f":
        return functools.partial(_special, name)
    return getattr(cupy, name) if dtype.kind in _KINDS.get(ufunc, "") else own_kernel(ufunc, dtype)


def _special(name: str, array: Any) -> Any:
    from cupyx.scipy import special  # slow to import, so that is left to the worker

    return getattr(special, name)(array)


class _Namespace:
    """CuPy, with the few of the standard's functions that it lacks or spells differently."""

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(cupy, name))
        return found

    permute_dims = staticmethod(cupy.transpose)
    concat = staticmethod(cupy.concatenate)
    cumulative_sum = staticmethod(cupy.cumsum)
    cumulative_prod = staticmethod(cupy.cumprod)
    round = staticmethod(cupy.rint)

    def sort(self, array: Any, axis: int = -1, stable: bool = True) -> Any:
        return cupy.sort(array, axis)

    def argsort(self, array: Any, axis: int = -1, stable: bool = True) -> Any:
        return cupy.argsort(array, axis)  # always stable

    def var(self, array: Any, correction: float, **options: Any) -> Any:
        return cupy.var(array, ddof=correction, **options)

    def std(self, array: Any, correction: float, **options: Any) -> Any:
        return cupy.std(array, ddof=correction, **options)

    def count_nonzero(self, array: Any, **options: Any) -> Any:
        return (array != 0).sum(**options)


NAMESPACE = _Namespace()

CUPY = Table(STANDARD)
del CUPY[np.linalg.outer], CUPY[np.linalg.svdvals], CUPY[np.linalg.vector_norm]
CUPY.update({
    np.dot: counterpart("dot", "a b /", to_result, NUMBERS),
    np.outer: counterpart("outer", "a b /", to_result, NUMBERS),
    np.linalg.outer: counterpart("outer", "x1 x2 /", to_result, NUMBERS),
    np.trace: counterpart("trace", "a / offset axis1 axis2", to_result),
    np.nansum: counterpart("nansum", "a / axis keepdims", to_result, REAL),
    np.nanmean: counterpart("nanmean", "a / axis keepdims", to_inexact, REAL),
    np.flatnonzero: counterpart("flatnonzero", "a /"),
    np.isin: counterpart("isin", "element test_elements /", to_common, REAL),
    np.unique: counterpart("unique", "ar / return_index return_inverse return_counts", as_given, "iu"),
    np.bincount: counterpart("bincount", "x / minlength", as_given, "i"),
    np.linalg.norm: counterpart("linalg.norm", "x / ord axis keepdims", to_inexact, finite=True),
    np.linalg.eigh: counterpart("linalg.eigh", "a /", to_inexact, finite=True),
    np.linalg.svd: counterpart("linalg.svd", "a / full_matrices compute_uv", to_inexact, finite=True),
    np.linalg.qr: counterpart("linalg.qr", "a / mode", to_inexact, finite=True),
    np.fft.fft2: counterpart("fft.fft2", "a / s axes norm", to_complex),
    np.fft.ifft2: counterpart("fft.ifft2", "a / s axes norm", to_complex),
})  # fmt: skip


@CUPY.translates(np.einsum)
def _einsum(call: NumpyCall, subscripts: Any, *operands: Any, optimize: Any = False) -> Compute:
    require(type(subscripts) is str and call.dtype.kind != "b" and all(type(item) is Resident for item in operands))
    dtype = to_result(call, [])
    return lambda: cupy.einsum(subscripts, *(call.library.load(item, dtype) for item in operands), optimize=optimize)
