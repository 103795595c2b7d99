"""What lets a handle pass for a NumPy array or scalar: its class, its layout, its hash and its scalar's methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.state import HandleState
from .._base.ndarrays import is_number
from .._ops.families.indexing import is_element
from . import other_libraries
from .conversions import Conversions, element
from .exports import peek, shared_for_good
from .flags import Flags

_NDARRAY = np.ndarray
# Those of NumPy's members that work on the memory itself.
_ON_MEMORY = frozenset({"byteswap", "data", "dump", "dumps", "getfield", "setfield"})


class Lookalike(Conversions):
    """The part of ``Handle`` that code written for NumPy's own types asks about."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For ``isinstance``, which asks when the real type does not fit. It never waits."""
        data = self._numpy
        cls = _numpy_class(self) if data is None else type(data)
        return cls if cls is _NDARRAY or other_libraries.may_pass_for_scalar(self) else type(self)

    @property
    def strides(self) -> tuple[int, ...]:
        """As NumPy's. This waits if a kernel has yet to lay the array out."""
        return _laid_out(self).strides  # type: ignore[no-any-return]

    @property
    def flags(self) -> Flags:
        """As NumPy's, but none can be set. This waits as ``strides`` does."""
        array = _laid_out(self)
        flags, path = array.flags, self._path
        is_writable = flags.writeable if array is self._numpy else not self._is_scalar() and (not path or path.writable)
        return Flags(flags.c_contiguous, flags.f_contiguous, not self._is_view(), is_writable, flags.aligned)

    def __getattr__(self, name: str) -> Any:
        if name in other_libraries.ATTRIBUTES:
            return other_libraries.ATTRIBUTES[name](self)
        if name in _ON_MEMORY:
            return getattr(np.asarray(self), name)
        if name == "ctypes":
            return shared_for_good(self).ctypes
        # What only a scalar has, such as ``is_integer`` or ``upper``.
        if not name.startswith("_") and not hasattr(_NDARRAY, name) and hasattr(self.__class__, name):
            return getattr(element(self), name)
        hint = " Use it on np.asarray() of the handle." if hasattr(_NDARRAY, name) and name[0] != "_" else ""
        raise AttributeError(f"'Handle' object has no attribute {name!r}.{hint}")

    __numpy_dtype__ = other_libraries.NoDtype()


def _numpy_class(handle: HandleState) -> type:
    array_type = handle._type()
    if not (array_type.scalar or is_element(handle)):
        return _NDARRAY
    shape, dtype = array_type.shape, array_type.dtype
    if shape is None or dtype is None:
        data = handle._computed_on_host()
        if data is None:
            return type(handle)
        shape, dtype = data.shape, data.dtype
    return _NDARRAY if shape else dtype.type


def _laid_out(handle: HandleState) -> Any:
    array = handle._layout()
    return peek(handle) if array is None else array


def hash_of(handle: HandleState) -> int:
    """A scalar's is its value's, so that sets and dicts find it. A NaN equals nothing, and goes by identity."""
    if _numpy_class(handle) is not _NDARRAY and other_libraries.may_hash_by_value(handle):
        handle._look()
        value = handle._numpy if is_number(handle._numpy) else element(handle)
        if type(value) is not _NDARRAY and value == value:
            return hash(value)
    return id(handle) >> 4
