"""Giving a handle's memory to other code, through ``__array__`` and DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array.sharing import is_in_host_memory, shared_at_once, shared_memory
from .._array.state import HandleState
from .._runtime.suspend import block_on


def can_share(handle: HandleState) -> bool:
    """This waits for a shape that the data decide, since they may also decide that it is a scalar."""
    if not handle._type().known:
        handle._known_type()
    return not handle._is_scalar() and is_in_host_memory(handle)


def shared(handle: HandleState) -> NDArray[Any]:
    handle._look()
    array: NDArray[Any] | None = shared_at_once(handle)
    return block_on(shared_memory(handle), None) if array is None else array


def shared_for_good(handle: HandleState) -> NDArray[Any]:
    """For those who keep only its address. The memory then stays shared, and where it is, while the handle lives."""
    array = as_array(handle, None, False)
    for storage in handle._storages():
        if storage.export is not None:
            storage.export.keep_alive()
    return array


def peek(handle: HandleState) -> NDArray[Any]:
    """Its array, for a moment's reading. Resolving an exported one would copy it."""
    return shared(handle) if handle._is_exported() else handle._resolve()


def copy_of(handle: HandleState, dtype: DTypeLike | None) -> NDArray[Any]:
    """A writable copy."""
    version = handle._version()
    data = handle._ready()
    if data is not None:
        handle._look()
        array: NDArray[Any] = np.array(data, dtype, order="K")
        if version == handle._version():
            return array
    data = peek(handle)
    return np.array(data[()] if handle._is_scalar() and data.dtype.kind in "SU" else data, dtype, order="K")


def as_array(handle: HandleState, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    """What ``np.array(handle, dtype, copy=copy)`` gives."""
    if copy:
        return copy_of(handle, dtype)
    is_cast = dtype is not None and np.asarray(np.empty(0, handle.dtype), dtype).dtype != handle.dtype
    if not is_cast and (type(handle._ready()) is np.ndarray or can_share(handle)):
        return shared(handle)
    if copy is False:
        raise ValueError(f"copy=False cannot be honoured: {_obstacle(handle, is_cast)}")
    # A write to a copy of a device's array would be lost.
    return copy_of(handle, dtype) if is_cast or handle._is_scalar() else handle._resolve()


def capsule(handle: HandleState, copy: bool | None, **options: Any) -> Any:
    """For DLPack. PyTorch writes through a read-only capsule, so a device's array is copied only on request."""
    if not copy and can_share(handle):
        return shared(handle).__dlpack__(copy=copy, **options)
    if not copy and (copy is False or not handle._is_scalar()):
        raise BufferError(f"DLPack needs copy=True here: {_obstacle(handle, False)}")
    return peek(handle).__dlpack__(copy=True, **options)


def _obstacle(handle: HandleState, is_cast: bool) -> str:
    if is_cast:
        return "another dtype takes a copy"
    if handle._is_scalar():
        return "a scalar has no memory to share"
    return f"the array is in the memory of {handle._type().memory.device.name}"
