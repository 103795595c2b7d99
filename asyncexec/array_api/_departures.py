"""The functions for which the standard asks something else than NumPy's of the same name does."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array
from .._handle.handle import Handle
from .._handle.handle import asarray as _asarray
from .._ops.families.creation import named_device
from ._lifting import as_array, lift

_sort, _argsort, _flip, _diff, _unique = lift(np.sort), lift(np.argsort), lift(np.flip), lift(np.diff), lift(np.unique)


def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None) -> Handle:
    """As ``asyncexec.asarray``."""
    return _asarray(obj, dtype=dtype, device=named_device(device), copy=copy)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Handle:
    """A handle for a snapshot of ``x``. With ``copy=False`` there is none, and the caller promises not to write."""
    if not isinstance(x, Array):
        on_host = x.__dlpack_device__()[0] == 1
        x = (
            np.from_dlpack(x, copy=False if copy is False else None)
            if on_host
            else np.from_dlpack(x, device="cpu", copy=copy)
        )
    return asarray(x, device=device, copy=copy)


def sort(x: Any, /, axis: Any = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """A sorted copy. Unlike NumPy's, it is stable by default."""
    if not descending:
        return _sort(x, axis, stable=stable)
    return _flip(_sort(_flip(x, axis), axis, stable=stable), axis)


def argsort(x: Any, /, axis: Any = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """The indices that sort ``x``. Unlike NumPy's, it is stable by default."""
    if not descending:
        return _argsort(x, axis, stable=stable)
    # Sorting the reversed array keeps equal elements in their order.
    backwards = _flip(_argsort(_flip(x, axis), axis, stable=stable), axis)
    shape = backwards._type().shape
    last = backwards.max(axis, keepdims=True, initial=0) if shape is None else shape[axis or 0] - 1
    return last - backwards


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """The ``n``-th differences along an axis."""
    ends = {"prepend": prepend, "append": append}
    return _diff(x, n, axis, **{name: end for name, end in ends.items() if end is not None})


def unique_values(x: Any, /) -> Any:
    """The distinct elements. They are sorted, which the standard leaves open and clients rely on."""
    return _unique(x, equal_nan=False)


def clip(x: Any, /, min: Any = None, max: Any = None, **options: Any) -> Any:
    """Wider bounds do not widen floats, as they would in NumPy. They widen integers, which could wrap."""
    x = as_array(x)
    result = np.clip(x, min, max, **options)
    given, promoted = x._type().dtype, result._type().dtype
    if options or given is None or promoted is None or not given.kind == promoted.kind == "f":
        return result
    return result.astype(given, copy=False)


class FloatInfo:
    """NumPy's ``finfo``, with Python numbers for the limits that the standard names."""

    def __init__(self, info: np.finfo[Any]) -> None:
        self._info = info
        self.bits, self.dtype = info.bits, info.dtype
        # item() leaves a long double as it is, since no Python float can hold it.
        self.eps, self.max, self.min = info.eps.item(), info.max.item(), info.min.item()
        self.smallest_normal = info.smallest_normal.item()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._info, name)

    def __repr__(self) -> str:
        return repr(self._info)


def _dtype_of(given: Any) -> Any:
    return given.dtype if isinstance(given, Array | np.ndarray) else given  # type: ignore[union-attr]


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of an array's."""
    return FloatInfo(np.finfo(_dtype_of(type)))


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(type))
