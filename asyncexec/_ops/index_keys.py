"""Reading an index, and the shape that it selects.

An index becomes a template and operands. Integers are operands, so that one plan serves a loop over rows.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._array.array import Array, holds_arrays, runtime_beside, values
from .._array.direct_writes import data_of_index
from .._array.keys import Canonical
from .._array.transfers import host_value
from .._base.array_spec import Shape, Spec
from .._base.op_def import Errors
from .._devices.host_kernels import to_array
from .._scheduler.node import Value

# A template's other entries: None, Ellipsis, and (start, stop, step) for a slice.
INTEGER, ARRAY = "integer", "array"

_INTEGERS = (int, np.intp)

_BAD_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays "
    "are valid indices"
)


def parse_index(array: Array, key: Any) -> tuple[Canonical, list[Any]]:
    template: list[Any] = []
    operands: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if type(entry) is int:
            template.append(INTEGER)
            operands.append(entry)
        elif type(entry) is slice:
            template.append(_bounds(entry))
        elif entry is None or entry is Ellipsis:
            template.append(entry)
        elif isinstance(entry, Array) or holds_arrays(entry):
            [value] = values(entry)
            array_type = value.type
            if array_type.dtype is not None and array_type.dtype.kind not in "biu":
                raise IndexError("arrays used as indices must be of integer (or boolean) type")
            # A computed integer, such as an argmax, selects a view as a Python one does.
            is_integer = (
                array_type.scalar
                and array_type.shape == ()
                and array_type.dtype is not None
                and array_type.dtype.kind != "b"
            )
            template.append(INTEGER if is_integer else ARRAY)
            operands.append(value)
        elif hasattr(entry, "__index__") and not isinstance(entry, bool | np.ndarray) and not getattr(entry, "ndim", 0):
            template.append(INTEGER)
            operands.append(operator.index(entry))
        else:
            template.append(ARRAY)
            operands.append(_index_array(array, entry))
    return Canonical(template), operands


def _bounds(entry: slice) -> tuple[Any, ...]:
    bounds = tuple([x if x is None else operator.index(x) for x in (entry.start, entry.stop, entry.step)])
    if bounds[2] == 0:
        raise ValueError("slice step cannot be zero")
    return bounds


def _index_array(array: Array, entry: Any) -> Any:
    try:
        indices = to_array(entry, copy=True, what="the index")
    except TypeError:
        raise IndexError(_BAD_INDEX) from None
    if not indices.size and not isinstance(entry, np.ndarray):
        indices = indices.astype(np.intp)
    if indices.dtype.kind not in "biu":
        raise IndexError(_BAD_INDEX)
    if indices.ndim == 0 and indices.dtype.kind == "b":
        return indices[()]
    return host_value(indices, runtime_beside([array]))


def build_index(template: Sequence[Any], operands: Sequence[Any]) -> tuple[Any, ...]:
    given = iter(operands)
    index = []
    for entry in template:
        if type(entry) is tuple:
            entry = slice(*entry)
        elif type(entry) is str:
            entry = operator.index(next(given)) if entry == INTEGER else next(given)
        index.append(entry)
    return tuple(index)


def _placed(template: Sequence[Any], specs: Sequence[Any], ndim: int) -> Iterator[tuple[Any, Any, range]]:
    """Each entry, with its operand and the axes that it takes. An ellipsis is added if there is none."""
    if template.count(Ellipsis) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    given = iter(specs)
    entries: list[tuple[Any, Any]] = [(entry, next(given) if type(entry) is str else None) for entry in template]
    if Ellipsis not in template:
        entries.append((Ellipsis, None))
    widths = [
        0 if entry in (None, Ellipsis) else len(spec.shape) if entry == ARRAY and spec.dtype.kind == "b" else 1
        for entry, spec in entries
    ]
    if sum(widths) > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {sum(widths)} were indexed")
    axis = 0
    for (entry, spec), width in zip(entries, widths, strict=True):
        end = axis + (ndim - sum(widths) if entry is Ellipsis else width)
        yield entry, spec, range(axis, end)
        axis = end


@functools.lru_cache(maxsize=4096)
def selection(shape: Shape, template: Canonical, specs: tuple[Spec, ...]) -> tuple[Shape | None, int, tuple[int, ...]]:
    """The selected shape (None if a mask decides it), a bound on its size, and the axis of each operand."""
    kept: list[int] = []
    advanced: list[Shape] = []
    positions: list[int] = []
    operand_axes = []
    insert_at = 0
    masked = False
    for position, (entry, spec, axes) in enumerate(_placed(template, specs, len(shape))):
        lengths = shape[axes.start : axes.stop]
        if spec is None:
            kept += [1] if entry is None else lengths if entry is Ellipsis else [len(range(lengths[0])[slice(*entry)])]
            continue
        operand_axes.append(axes.start)
        insert_at = insert_at if positions else len(kept)
        positions.append(position)
        if spec.dtype.kind != "b":
            advanced.append(spec.shape)
        elif spec.shape == lengths or 0 in spec.shape:
            masked = True
        else:
            raise IndexError(
                f"boolean index did not match indexed array: the axes from {axes.start} have the shape {lengths}, "
                f"but the boolean index has {spec.shape}"
            )
    try:
        picked = np.broadcast_shapes(*advanced) if any(advanced) else ()
    except ValueError:
        listed = " ".join(map(str, advanced))
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None
    if masked:
        return None, math.prod(shape) * max(1, math.prod(picked)), tuple(operand_axes)
    # Index arrays that are apart put their axes first.
    if positions and positions[-1] - positions[0] >= len(positions):
        insert_at = 0
    result = (*kept[:insert_at], *picked, *kept[insert_at:])
    return result, math.prod(result), tuple(operand_axes)


def index_errors(array: Spec, *specs: Spec, **attrs: Any) -> Errors:
    """For an op that takes an array and indices. One mask alone is checked by its shape, and a Python integer too."""
    arrays = [spec for spec in specs if spec.weak is None]
    return () if len(arrays) <= 1 and all(spec.dtype.kind == "b" for spec in arrays) else (IndexError,)


def unchecked_bounds(shape: Shape, axes: Sequence[int], operands: Sequence[Any]) -> Errors:
    """Check the indices of a write as far as that may wait, so that the write itself need not. Gives what is left."""
    check_bounds(shape, axes, operands)
    arrays = [(axis, index) for axis, index in zip(axes, operands, strict=True) if type(index) is Value]
    if any(index.type.dtype.kind == "b" for _, index in arrays):
        return (IndexError,) if len(arrays) > 1 else ()
    for axis, index in arrays if all(math.prod(index.type.shape) for _, index in arrays) else ():
        data = data_of_index(index)
        if data is None:
            return (IndexError,)
        data = data.astype(np.intp, copy=False)
        check_bounds(shape, (axis, axis), (data.max(), data.min()))
    return ()


def check_bounds(shape: Shape, axes: Sequence[int], operands: Sequence[Any]) -> None:
    for axis, index in zip(axes, operands, strict=True):
        if isinstance(index, _INTEGERS) and not -shape[axis] <= index < shape[axis]:
            raise IndexError(f"index {index} is out of bounds for axis {axis} with size {shape[axis]}")
