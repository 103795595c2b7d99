"""NumPy's functions that change their first argument."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._array.array import converted, holds_arrays
from ..._array.keys import Canonical
from ..._array.state import HandleState
from ..._array.writes import Write, spec_for, write_operands
from ..._base.array_spec import Shape, Spec
from ..._base.numpy_warnings import call_as_trial
from ..._base.op_def import NO_ATTRS, Attrs, Errors
from ..._scheduler.node import Value
from ..family import Family
from ..index_keys import build_index, check_bounds, index_errors, parse_index, selection
from ..inference import broadcast
from .indexing import assigned_operand, enqueue_setitem, getitem

FAMILY = Family()


def write_checked(
    write: Write,
    target: HandleState,
    arguments: Sequence[Any],
    attrs: Attrs = NO_ATTRS,
    check: Callable[..., Any] | None = None,
    **options: Any,
) -> None:
    """Write, after raising what can be known now. ``options`` are for the ``Write``.

    The action is tried on zeros with at most one element to an axis, and ``check(*shapes, **attrs)`` judges lengths.
    """
    specs = [spec_for(item) for item in (target, *arguments)]
    cost = math.inf
    if all(spec.shape is not None and spec.dtype is not None for spec in specs):
        call_as_trial(functools.partial(write.action, **attrs), [*map(_stand_in, (target, *arguments), specs)])
        if check is not None:
            check(*(spec.shape for spec in specs), **attrs)
        cost = 4 * max(math.prod(spec.shape) for spec in specs)
    write(target, arguments, attrs, cost=cost, **options)


def _stand_in(operand: Any, spec: Spec) -> Any:
    if isinstance(operand, HandleState | Value):
        return np.zeros([min(length, 1) for length in spec.shape], spec.dtype)[() if spec.scalar else ...]
    return operand


def _check_broadcasts_to(target: Shape, *shapes: Shape, **attrs: Any) -> None:
    for shape in shapes:
        extra = max(0, len(shape) - len(target))
        if math.prod(shape[:extra]) != 1 or broadcast(shape[extra:], target) != target:
            raise ValueError(f"could not broadcast input array from shape {shape} into shape {target}")


def _check_mask_size(target: Shape, mask: Shape, values: Shape, **attrs: Any) -> None:
    if math.prod(target) != math.prod(mask):
        raise ValueError("mask and data must be the same size")


def _check_cube(target: Shape, values: Shape, *, wrap: bool) -> None:
    if len(target) > 2 and len(set(target)) > 1:
        raise ValueError("All dimensions of input must be of equal length")


def _check_along_axis(target: Shape, indices: Shape, values: Shape, *, axis: int | None) -> None:
    if axis is not None and len(target) == len(indices) and -len(target) <= axis < len(target):
        others = tuple(1 if i == axis % len(target) else length for i, length in enumerate(target))
        try:
            indices = broadcast(others, indices)
        except ValueError as error:
            raise IndexError(f"shape mismatch: the indexing arrays' {error}") from None
        _check_broadcasts_to(indices, values)


def _masked_write(function: Callable[..., Any]) -> Write:
    def action(target: Any, mask: Any, values: Any, *, as_list: bool) -> None:
        function(target, mask, values.tolist() if as_list else values)

    return Write(function.__name__, action)


def _write_masked(write: Write, target: Any, mask: Any, values: Any) -> Any:
    if not isinstance(target, HandleState):
        return NotImplemented
    # NumPy converts a list to the target's dtype, but refuses an array that it cannot cast safely.
    as_list = type(values) in (list, tuple) and (target._type().dtype is None or holds_arrays(values))
    arguments = [*write_operands(target, mask), assigned_operand(target, values)]
    raises = (ValueError,) if write is PLACE and 0 in (spec_for(arguments[1]).shape or ()) else ()  # if any is selected
    return write_checked(write, target, arguments, {"as_list": as_list}, _check_mask_size, raises=raises)


COPYTO = Write("copyto", lambda target, source, where, casting: np.copyto(target, source, casting, where))
PUT = Write("put", np.put)
PUTMASK = _masked_write(np.putmask)
PLACE = _masked_write(np.place)
PUT_ALONG_AXIS = Write("put_along_axis", np.put_along_axis, raises=(IndexError,))
FILL_DIAGONAL = Write("fill_diagonal", np.fill_diagonal)


@FAMILY.write(np.copyto, weight=4)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> Any:
    if not isinstance(dst, HandleState):
        return NotImplemented
    return write_checked(
        COPYTO,
        dst,
        write_operands(dst, src, converted(where, bool)),
        {"casting": casting},
        _check_broadcasts_to,
        fills=where is True,
    )


def _or_array_of(handle: HandleState) -> HandleState:
    """A scalar cannot change. Where NumPy does not refuse to write to one, it writes to a copy."""
    return getitem(handle, ...) if handle._is_scalar() else handle


@FAMILY.write(np.put, weight=4)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> Any:
    if not isinstance(a, HandleState):
        return NotImplemented
    a = _or_array_of(a)
    indices = converted(ind, np.intp)
    if isinstance(indices, np.generic):
        if mode == "raise" and (shape := a._type().shape) is not None:
            check_bounds((math.prod(shape),), (0,), (int(indices),))
        indices = np.asarray(indices)
    arguments = [*write_operands(a, indices), assigned_operand(a, v)]
    return write_checked(PUT, a, arguments, {"mode": mode}, raises=(IndexError,) if mode == "raise" else ())


@FAMILY.write(np.putmask, weight=4)
def putmask(a: Any, /, mask: Any, values: Any) -> Any:
    return _write_masked(PUTMASK, a, mask, values)


@FAMILY.write(np.place, weight=4)
def place(arr: Any, mask: Any, vals: Any) -> Any:
    return _write_masked(PLACE, arr, mask, vals)


@FAMILY.write(np.put_along_axis, weight=4)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> Any:
    if not isinstance(arr, HandleState):
        return NotImplemented
    arguments = [*write_operands(arr, indices), assigned_operand(arr, values)]
    return write_checked(PUT_ALONG_AXIS, arr, arguments, {"axis": axis}, _check_along_axis)


@FAMILY.write(np.fill_diagonal, weight=4)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> Any:
    if not isinstance(a, HandleState):
        return NotImplemented
    return write_checked(FILL_DIAGONAL, a, [assigned_operand(a, val)], {"wrap": wrap}, _check_cube)


@FAMILY.write(np.ndarray.fill)
def _fill(self: HandleState, value: Any) -> None:
    source = assigned_operand(self, value)
    if spec_for(source).shape:
        raise ValueError("setting an array element with a sequence.")
    enqueue_setitem(_or_array_of(self), ..., value)


def _set_flat(target: Any, value: Any, *operands: Any, index: Canonical) -> None:
    key = build_index(index, operands)
    target.flat[key[0] if len(key) == 1 else key] = value


SET_FLAT = Write("setflat", _set_flat)


def set_flat(handle: HandleState, key: Any, value: Any) -> None:
    """``handle.flat[key] = value``."""
    index, operands = parse_index(handle, key)
    shape, specs = handle._type().shape, tuple(map(spec_for, operands))
    cost = math.inf
    raises: Errors = ()
    if shape is not None and all(spec.shape is not None and spec.dtype is not None for spec in specs):
        _, cost, axes = selection((math.prod(shape),), index, specs)
        check_bounds((math.prod(shape),), axes, operands)
        raises = index_errors(spec_for(handle), *specs)  # NumPy has by then written the elements before a bad index
    SET_FLAT(handle, [assigned_operand(handle, value), *operands], {"index": index}, cost=4 * cost, raises=raises)
