"""Cutting a shape into blocks, and handing them out to threads."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import Shape


def merge_axes(domain: Shape, arrays: Sequence[NDArray[Any]], keep_last: bool) -> tuple[Shape, list[NDArray[Any]]]:
    """The domain with as few axes as the arrays allow, and views of the arrays that broadcast to it."""
    arrays = [array.reshape((1,) * (len(domain) - array.ndim) + array.shape) for array in arrays]

    def joins(outer: int, inner: int) -> bool:
        for array in arrays:
            full = array.shape[outer] > 1
            if full != (array.shape[inner] > 1):
                return False
            if full and array.strides[outer] != array.strides[inner] * array.shape[inner]:
                return False
        return not (keep_last and inner == len(domain) - 1)

    groups: list[list[int]] = []
    for axis, length in enumerate(domain):
        if length > 1 and groups and joins(groups[-1][-1], axis):
            groups[-1].append(axis)
        elif length > 1:
            groups.append([axis])

    def merged(shape: Shape) -> Shape:
        return tuple(math.prod(shape[axis] for axis in group) for group in groups)

    return merged(domain), [array.reshape(merged(array.shape)) for array in arrays]


class Blocks:
    """A block is a range along ``axis``, at one index of the axes before it, with all of those after it."""

    def __init__(self, shape: Shape, elements: int, whole_rows: bool) -> None:
        axis = len(shape) - 1 - whole_rows
        while axis > 0 and math.prod(shape[axis:]) <= elements:
            axis -= 1
        self.axis = axis
        self.leading = shape[:axis]
        self.trailing = shape[axis + 1 :]
        self._length = shape[axis]
        self._total = math.prod(shape[: axis + 1])
        self._lock = threading.Lock()  # guards the fields below
        self._step = max(1, elements // math.prod(self.trailing))
        self._next = 0
        self._returned: list[tuple[int, int]] = []
        self.paused = False  # until ``grow``
        self.count = math.prod(self.leading) * math.ceil(self._length / self._step)

    def take(self) -> tuple[int, int] | None:
        """The next block, as a range over the leading axes and ``axis`` flattened."""
        with self._lock:
            if self.paused:
                return None
            if self._returned:
                return self._returned.pop()
            start = self._next
            if start >= self._total:
                return None
            self._next = min(start + self._step, (start // self._length + 1) * self._length)
            return start, self._next

    def pause(self, unfinished: tuple[int, int]) -> None:
        """Take back a block, and hand out no more."""
        with self._lock:
            self._returned.append(unfinished)
            self.paused = True

    def grow(self, threads: int, may_repeat: bool) -> None:
        """Once no block is in use: cut what is left into one block for each thread."""
        with self._lock:
            # A small block would now take as long as a large one, so it is better to do finished ones again.
            self._returned.sort()
            while self._returned and (may_repeat or self._returned[-1][1] == self._next):
                self._next = self._returned.pop()[0]
            self._step = max(self._step, math.ceil((self._total - self._next) / threads))
            self.paused = False

    def cancel(self) -> None:
        with self._lock:
            self._next = self._total
            self._returned.clear()

    def cut(self, array: NDArray[Any], block: tuple[int, int]) -> NDArray[Any]:
        start, stop = block
        if self.axis:
            position, offset = divmod(start, self._length)
            start, stop = offset, offset + stop - start
            index = zip(np.unravel_index(position, self.leading), array.shape, strict=False)
            array = array[tuple(at if length > 1 else 0 for at, length in index)]
        return array[start:stop] if len(array) > 1 else array
