"""Strided views of a vector, for libraries that have no strides."""

from __future__ import annotations

from typing import Any

from .layout import Resident, inverse


def sliced(xp: Any, flat: Any, view: Resident) -> Any:
    """The view, by slicing and reshaping alone. None if its rows overlap, or the last one is cut short."""
    shape = view.shape
    steps = [stride // view.dtype.itemsize for stride in view.strides]
    moving = [axis for axis in view.order() if shape[axis] > 1 and steps[axis]]
    start = view.span()[0] // view.dtype.itemsize
    array = flat if moving else flat[start : start + 1]
    for depth, axis in enumerate(moving):
        length, step = shape[axis], abs(steps[axis])
        if axis == moving[-1]:
            array = array[..., start : start + (length - 1) * step + 1 : step]
            break
        reach = 1 + sum((shape[inner] - 1) * abs(steps[inner]) for inner in moving[depth + 1 :])
        begin = min(start, array.shape[-1] - length * step)
        start -= begin
        if begin < 0 or start + reach > step:
            return None
        array = xp.reshape(array[..., begin : begin + length * step], (*array.shape[:-1], length, step))
    if moving != sorted(moving):
        array = xp.permute_dims(array, inverse([sorted(moving).index(axis) for axis in moving]))
    array = xp.reshape(array, tuple(length if axis in moving else 1 for axis, length in enumerate(shape)))
    if backwards := tuple(axis for axis in moving if steps[axis] < 0):
        array = xp.flip(array, axis=backwards)
    return array if tuple(array.shape) == shape else xp.broadcast_to(array, shape)
