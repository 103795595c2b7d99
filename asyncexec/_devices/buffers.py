"""Deciding when a NumPy buffer may be overwritten, and copying it when not."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.ndarrays import alias, is_plain, lease, leased_buffer


def _references(holder: list[Any], position: int) -> int:
    return sys.getrefcount(holder[position])


def _base_references(view: NDArray[Any]) -> int:
    return sys.getrefcount(view.base)


# Measured, since what the interpreter adds to a count depends on its version.
_ONLY_HOLDER = _references([object()], 0)
_ONLY_VIEW = _base_references(np.empty(1).view())


def is_only_reference(holder: list[Any], position: int, besides: int = 0) -> bool:
    """``besides``: how many other references the caller knows to be its own."""
    return _references(holder, position) == _ONLY_HOLDER + besides


def is_sole_owner(holder: list[Any], position: int, besides: int = 0) -> bool:
    """Whether the array's memory can be reached through ``holder[position]`` alone.

    Every NumPy view and exported buffer holds a reference to the array that owns or leases the memory, so counts tell.
    """
    if not is_only_reference(holder, position, besides):
        return False
    array = holder[position]
    if type(array) is not np.ndarray or not array.flags.writeable:
        return False
    if leased_buffer(array) is not None:
        return True
    if array.base is None:
        return array.flags.owndata
    return type(array.base) is np.ndarray and array.base.flags.owndata and _base_references(array) == _ONLY_VIEW


def lease_if_fresh(holder: list[Any], position: int) -> None:
    """Lease an array that nobody else holds, so that handles can later view it and still write it in place."""
    if is_plain(holder[position]) and leased_buffer(holder[position]) is None and is_sole_owner(holder, position):
        holder[position] = lease(holder[position])


def copy_with_strides(data: Any) -> NDArray[Any]:
    """A copy with the same strides: they decide the bits of later sums, and which reshapes are views."""
    array = np.asarray(data)
    if array.flags.forc:
        return array.copy(order="K")
    copy = empty_with_strides(array)
    copy[...] = array
    return copy


def empty_with_strides(array: NDArray[Any]) -> NDArray[Any]:
    if array.flags.forc or 0 in array.strides or array.dtype.hasobject or not array.size:
        return np.empty_like(array)
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    memory = np.empty(sum(map(abs, reaches)) + array.itemsize, np.uint8)
    return np.ndarray(array.shape, array.dtype, memory, -sum(reach for reach in reaches if reach < 0), array.strides)


def make_exclusive(holder: list[Any], position: int) -> None:
    if not is_sole_owner(holder, position):
        holder[position] = copy_with_strides(holder[position])


def _is_sliver(array: NDArray[Any]) -> bool:
    """Such as a row of a table. Given out as a view, it would make the next write copy all the rest."""
    whole, base = 0, array.base
    while base is not None:
        whole, base = max(whole, getattr(base, "nbytes", 0)), getattr(base, "base", None)
    return array.nbytes <= min(2**16, whole // 64 - 2**12) and array.flags.forc


def read_only(data: Any) -> NDArray[Any]:
    """A view that cannot be made writable, or a small copy. Holding it also keeps the buffer from being reused."""
    is_viewed = type(data) is np.ndarray and (data.base is None or not _is_sliver(data))
    if is_viewed:
        return alias(data, False)
    copy = np.array(data, order="K")
    copy.setflags(False)  # type: ignore[call-arg]  # by keyword it takes three times as long
    return copy
