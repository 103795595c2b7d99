"""Arrays on a device, each with the layout that NumPy would give it.

The layout decides which reshapes are views. So it is kept here and not left to the library, and NumPy itself works
out every view, on a *phantom*: an array of that layout over memory that is never touched.
"""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import DType, Shape

Order = tuple[int, ...]  # axes, from the longest stride to the shortest

# Above this, a phantom's address range is reserved as read-only, so that it may exceed the host's memory.
_LARGE_PHANTOM = 2**28


class Buffer:
    """An allocation, shared by its views. ``flat`` is the library's vector, or None while support is being tried."""

    __slots__ = ("dtype", "flat", "nbytes")

    def __init__(self, flat: Any, dtype: DType, nbytes: int) -> None:
        self.flat = flat
        self.dtype = dtype
        self.nbytes = nbytes


class Resident:
    """An array in a device's memory. ``strides`` and ``offset`` count bytes."""

    __slots__ = ("buffer", "dtype", "nbytes", "offset", "shape", "size", "strides")

    def __init__(self, buffer: Buffer, dtype: DType, shape: Shape, strides: Shape, offset: int = 0) -> None:
        self.buffer = buffer
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    @classmethod
    def dense(cls, flat: Any, dtype: DType, shape: Shape, order: Order | None = None) -> Resident:
        buffer = Buffer(flat, dtype, math.prod(shape) * dtype.itemsize)
        return cls(buffer, dtype, shape, dense_strides(shape, dtype.itemsize, order))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def order(self) -> Order:
        return memory_order(self.strides)

    def is_dense(self) -> bool:
        """Whether it fills a range of its buffer, once, with no axis reversed."""
        expected = dense_strides(self.shape, self.dtype.itemsize, self.order())
        return all(n == 1 or one == other for n, one, other in zip(self.shape, self.strides, expected, strict=True))

    def span(self) -> tuple[int, int]:
        """The range of bytes in its buffer that it reaches."""
        if not self.size:
            return 0, 0
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.itemsize

    def over(self, memory: Any, start: int = 0) -> NDArray[Any]:
        """The same view of host memory that holds the buffer's bytes from ``start`` on."""
        return np.ndarray(self.shape, self.dtype, memory, self.offset - start if self.size else 0, self.strides)

    def on(self, buffer: Buffer) -> Resident:
        return Resident(buffer, self.dtype, self.shape, self.strides, self.offset)

    def phantom(self) -> NDArray[Any]:
        low, high = self.span()
        if high - low > _LARGE_PHANTOM and hasattr(mmap, "PROT_READ"):
            return self.over(mmap.mmap(-1, high - low, mmap.MAP_PRIVATE, mmap.PROT_READ), low)
        return self.over(np.empty(high - low, np.uint8), low)

    def viewed_as(self, view: NDArray[Any], phantom: NDArray[Any]) -> Resident | None:
        """What ``view`` is to ``phantom``, for this array. None if it is no view of it."""
        if not view.size:
            return Resident(self.buffer, view.dtype, view.shape, view.strides)
        if not np.may_share_memory(view, phantom):
            return None
        return Resident(self.buffer, view.dtype, view.shape, view.strides, self.offset + _at(view) - _at(phantom))

    def miniature(self) -> NDArray[Any]:
        """At most two elements along each axis, laid out alike. A valid index, and a positive definite matrix."""
        shape = tuple(min(length, 2) for length in self.shape)
        own = tuple(length if stride else min(length, 1) for length, stride in zip(shape, self.strides, strict=True))
        step = 1 if self.is_dense() else 2  # order="A" asks whether an array is contiguous
        array = unflatten(np.zeros(step * math.prod(own), self.dtype)[::step], own, self.order())
        if self.dtype.kind in "fc":
            array += 1 if len(own) < 2 else 1 + np.eye(*own[-2:], dtype=self.dtype)
        return array if own == shape else np.broadcast_to(array, shape)


def _at(array: NDArray[Any]) -> int:
    return array.__array_interface__["data"][0]  # type: ignore[no-any-return]


def memory_order(strides: Sequence[int]) -> Order:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def inverse(order: Sequence[int]) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def dense_strides(shape: Shape, itemsize: int, order: Order | None = None) -> Shape:
    strides = [0] * len(shape)
    for axis in reversed(order or range(len(shape))):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def unflatten(flat: NDArray[Any], shape: Shape, order: Order) -> NDArray[Any]:
    return flat.reshape([shape[axis] for axis in order]).transpose(inverse(order))
