"""NumPy's functions in terms of the Array API standard's. A function that is not here is placed on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..._base import trees
from ..._base.array_spec import DType
from .calls import Compute, NumpyCall, Table, Translation, residents_in
from .layout import Resident
from .selection import index_array, selected
from .unsupported import require

STANDARD = Table()
translates = STANDARD.translates

REAL, NUMBERS, ALL = "biuf", "iufc", "biufc"
_NO_VALUE: Any = np._NoValue

# Each gives the dtype in which a call's arrays are handed to the library.
Cast = Callable[[NumpyCall, list[Resident]], DType | None]


def as_given(call: NumpyCall, arrays: list[Resident]) -> None:
    return None


def to_result(call: NumpyCall, arrays: list[Resident]) -> DType:
    # NumPy too does half-precision arithmetic in single precision.
    return np.dtype(np.float32) if call.dtype == np.float16 else call.dtype


def to_common(call: NumpyCall, arrays: list[Resident]) -> DType:
    dtype = np.result_type(*(array.dtype for array in arrays))
    return np.promote_types(dtype, {"b": np.uint8, "f": np.float32}.get(dtype.kind, dtype))


def to_inexact(call: NumpyCall, arrays: list[Resident]) -> DType:
    return np.result_type(np.float32, *(array.dtype if array.dtype.kind in "fc" else np.float64 for array in arrays))


def for_fourier(call: NumpyCall, arrays: list[Resident]) -> DType:
    require(arrays[0].dtype != np.float16)  # NumPy rounds the scale factor to half precision
    return to_inexact(call, arrays)


def to_complex(call: NumpyCall, arrays: list[Resident]) -> DType:
    return np.result_type(np.complex64, for_fourier(call, arrays))


def to_bool(call: NumpyCall, arrays: list[Resident]) -> DType:
    return np.dtype(bool)


def counterpart(
    name: str, parameters: str, cast: Cast = as_given, kinds: str = ALL, *, finite: bool = False
) -> Translation:
    """The library's function ``name``, for arrays whose dtypes are of those ``kinds``.

    ``parameters`` are NumPy's, in its order. Those before the slash are passed by position, and the rest by keyword,
    under the name after ``>`` if there is one. One that starts with ``-`` is left out, since the cast sees to it.
    With ``finite``, a result that is not finite is left to NumPy, which may have an error to raise.
    """
    positional, _, keywords = (part.split() for part in parameters.partition("/"))
    renamed = {each.split(">")[0].lstrip("-"): each.split(">")[-1] for each in positional + keywords}

    def translation(call: NumpyCall, *args: Any, **options: Any) -> Compute:
        require(len(args) <= len(renamed) and options.keys() <= renamed.keys())
        given = dict(zip(renamed, args, strict=False), **options)
        given = {key: item for key, item in given.items() if item is not _NO_VALUE and renamed[key][0] != "-"}
        require(given.keys() >= set(positional) and type(given[positional[0]]) is Resident)
        require(not any(isinstance(item, np.ndarray) for item in given.values()) and given.get("axis") != ())
        arrays = residents_in(given)
        dtype = cast(call, arrays)
        require(all(array.dtype.kind in kinds for array in arrays) and call.library.can_hold(dtype))
        require(dtype is None or dtype.kind == "c" or all(array.dtype.kind != "c" for array in arrays))
        function = operator.attrgetter(name)(call.xp)

        def compute() -> Any:
            loaded = trees.replace(given, Resident, lambda array: call.library.load(array, dtype))
            leading = [loaded.pop(key) for key in positional]
            result = function(*leading, **{renamed[key]: item for key, item in loaded.items()})
            if finite:
                for array in result if isinstance(result, tuple) else [result]:
                    require(bool(call.xp.all(call.xp.isfinite(array))))
            return result

        return compute

    return translation


STANDARD.update({
    np.sum: counterpart("sum", "a / axis -dtype keepdims", to_result),
    np.prod: counterpart("prod", "a / axis -dtype keepdims", to_result),
    np.mean: counterpart("mean", "a / axis keepdims", to_inexact),
    np.max: counterpart("max", "a / axis keepdims", to_common, REAL),
    np.min: counterpart("min", "a / axis keepdims", to_common, REAL),
    np.argmax: counterpart("argmax", "a / axis keepdims", to_common, REAL),
    np.argmin: counterpart("argmin", "a / axis keepdims", to_common, REAL),
    np.any: counterpart("any", "a / axis keepdims", to_bool, REAL),
    np.all: counterpart("all", "a / axis keepdims", to_bool, REAL),
    np.count_nonzero: counterpart("count_nonzero", "a / axis keepdims"),
    np.nonzero: counterpart("nonzero", "a /"),
    np.roll: counterpart("roll", "a shift / axis"),
    np.tril: counterpart("tril", "m / k"),
    np.triu: counterpart("triu", "m / k"),
    np.diff: counterpart("diff", "a / n axis", as_given, NUMBERS),
    np.matmul: counterpart("matmul", "x1 x2 /", to_result, NUMBERS),
    np.tensordot: counterpart("tensordot", "a b / axes", to_result, NUMBERS),
    np.linalg.outer: counterpart("linalg.outer", "x1 x2 /", to_result, NUMBERS),
    np.linalg.solve: counterpart("linalg.solve", "a b /", to_inexact, finite=True),
    np.linalg.inv: counterpart("linalg.inv", "a /", to_inexact, finite=True),
    np.linalg.cholesky: counterpart("linalg.cholesky", "a /", to_inexact, finite=True),
    np.linalg.det: counterpart("linalg.det", "a /", to_inexact, finite=True),
    np.linalg.slogdet: counterpart("linalg.slogdet", "a /", to_inexact, finite=True),
    np.linalg.eigvalsh: counterpart("linalg.eigvalsh", "a /", to_inexact, finite=True),
    np.linalg.svdvals: counterpart("linalg.svdvals", "x /", to_inexact, finite=True),
    np.linalg.vector_norm: counterpart("linalg.vector_norm", "x / axis keepdims ord", to_inexact),
    np.fft.fft: counterpart("fft.fft", "a / n axis norm", to_complex),
    np.fft.ifft: counterpart("fft.ifft", "a / n axis norm", to_complex),
    np.fft.rfft: counterpart("fft.rfft", "a / n axis norm", for_fourier, REAL),
    np.fft.fftn: counterpart("fft.fftn", "a / s axes norm", to_complex),
    np.fft.ifftn: counterpart("fft.ifftn", "a / s axes norm", to_complex),
    np.fft.fftshift: counterpart("fft.fftshift", "x / axes", as_given, "fc"),
    np.fft.ifftshift: counterpart("fft.ifftshift", "x / axes", as_given, "fc"),
})  # fmt: skip


@translates(np.ndarray.astype)
def _astype(call: NumpyCall, array: Resident, dtype: DType, order: Any) -> Compute:
    require(array.dtype.kind != "c" or dtype.kind == "c")
    return lambda: call.library.load(array)


@translates(np.empty_like, np.zeros_like, np.ones_like, np.full_like)
def _like(
    call: NumpyCall, a: Resident, fill_value: Any = 0, *, dtype: Any = None, order: Any = "K", shape: Any = None
) -> Compute:
    fill = 1 if call.function is np.ones_like else fill_value
    shape = a.shape if shape is None else shape
    require(type(shape) is tuple)
    return lambda: call.library.conform(fill, call.dtype, shape)


@translates(np.where)
def _where(call: NumpyCall, condition: Any, x: Any, y: Any) -> Compute:
    load = call.library.load
    require(type(condition) is not Resident or condition.dtype.kind != "c")
    return lambda: call.xp.where(load(condition, np.dtype(bool)), load(x, call.dtype), load(y, call.dtype))


@translates(np.clip)
def _clip(call: NumpyCall, a: Any, low: Any, high: Any) -> Compute:
    library = call.library
    require(call.dtype.kind in "iuf")
    steps = [(library.loop(ufunc, call.dtype), bound) for ufunc, bound in ((np.maximum, low), (np.minimum, high))]
    require(all(function for function, _ in steps))

    def compute() -> Any:
        array = library.load(a, call.dtype)
        for function, bound in steps:
            array = array if function is None or bound is None else function(array, library.operand(bound, call.dtype))
        return array

    return compute


@translates(np.round)
def _round(call: NumpyCall, a: Resident, decimals: int = 0) -> Compute:
    require(a.dtype.kind == "f" and decimals == 0)
    return lambda: call.xp.round(call.library.load(a))


@translates(np.concatenate, np.stack)
def _join(call: NumpyCall, arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: str = "same_kind") -> Compute:
    join = call.xp.stack if call.function is np.stack else call.xp.concat
    return lambda: join([call.library.load(array, call.dtype) for array in arrays], axis=axis)


@translates(np.var, np.std)
def _spread(
    call: NumpyCall, a: Resident, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, dtype: None = None
) -> Compute:
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    require(a.dtype.kind in REAL and dtype is None and axes and math.prod(a.shape[each] for each in axes) > ddof)
    function, wide = getattr(call.xp, call.function.__name__), to_inexact(call, [a])
    return lambda: function(call.library.load(a, wide), axis=axis, correction=ddof, keepdims=keepdims)


def _along(call: NumpyCall, a: Resident, axis: int | None, dtype: DType | None) -> tuple[Any, int]:
    array = call.library.load(a, dtype)
    return (call.library.flatten(array), 0) if axis is None or not a.ndim else (array, axis)


@translates(np.cumsum, np.cumprod, np.cumulative_sum, np.cumulative_prod)
def _running(
    call: NumpyCall, a: Resident, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Compute:
    require(call.dtype.kind != "b" and (a.dtype.kind != "c" or call.dtype.kind == "c") and not include_initial)
    function = call.xp.cumulative_sum if "sum" in call.function.__name__ else call.xp.cumulative_prod

    def compute() -> Any:
        array, along = _along(call, a, axis, to_result(call, [a]))
        return function(array, axis=along)

    return compute


@translates(np.sort, np.argsort)
def _sort(call: NumpyCall, a: Resident, axis: Any = -1, kind: Any = None, stable: Any = None) -> Compute:
    require(a.dtype.kind in REAL)

    def compute() -> Any:
        array, along = _along(call, a, axis, to_common(call, [a]))
        return getattr(call.xp, call.function.__name__)(array, axis=along, stable=True)

    return compute


@translates(np.searchsorted)
def _searchsorted(call: NumpyCall, a: Resident, v: Any, side: str = "left") -> Compute:
    dtype = to_common(call, [a, v if type(v) is Resident else Resident.dense(None, np.asarray(v).dtype, ())])
    require(dtype.kind in REAL and call.library.can_hold(dtype))

    def compute() -> Any:
        table, keys = (call.library.load(item, dtype) for item in (a, v))
        require(not any(call.xp.any(array != array) for array in (table, keys)))  # libraries differ on NaN
        return call.xp.searchsorted(table, keys, side=side)

    return compute


@translates(np.repeat)
def _repeat(call: NumpyCall, a: Resident, repeats: Any, axis: Any = None) -> Compute:
    require(type(repeats) is int)
    return lambda: call.xp.repeat(call.library.load(a), repeats, axis=axis)


@translates(np.tile)
def _tile(call: NumpyCall, a: Resident, reps: Any) -> Compute:
    return lambda: call.xp.tile(call.library.load(a), tuple(map(int, np.ravel(reps))))


@translates(np.vecdot)
def _vecdot(call: NumpyCall, x1: Resident, x2: Resident) -> Compute:
    require(call.dtype.kind != "b")

    def compute() -> Any:
        left, right = (call.library.load(array, to_result(call, [])) for array in (x1, x2))
        return call.xp.sum((call.xp.conj(left) if call.dtype.kind == "c" else left) * right, axis=-1)

    return compute


@translates(operator.getitem)
def _getitem(call: NumpyCall, a: Resident, key: tuple[Any, ...]) -> Compute:
    return lambda: selected(call.library, a, key)


@translates(np.take)
def _take(call: NumpyCall, a: Resident, indices: Any, axis: int | None = None, mode: str = "raise") -> Compute:
    require(mode == "raise" and a.ndim and (type(indices) is int or indices.dtype.kind in "iu"))
    library = call.library

    def compute() -> Any:
        if axis is None:
            return selected(library, library.store(library.flatten(library.load(a)), a.dtype), (indices,))
        return selected(library, a, (*[slice(None)] * normalize_axis_index(axis, a.ndim), indices))

    return compute


@translates(np.take_along_axis)
def _take_along_axis(call: NumpyCall, a: Resident, indices: Resident, axis: int = -1) -> Compute:
    axis = normalize_axis_index(axis, a.ndim)
    require(all(a.shape[other] == indices.shape[other] for other in range(a.ndim) if other != axis))
    library = call.library
    return lambda: call.xp.take_along_axis(
        library.load(a), index_array(library, indices, a.shape[axis], axis), axis=axis
    )
