"""Reshapes and transposes: views of an array under another shape."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._array.array import Array
from .._array.calls import call
from .._array.handle import Handle
from .._array.keys import snapshot_attribute
from .._array.table import implements, method
from .._array.views import view, view_op
from .._base.array_spec import Result, Spec
from .._base.op_def import OpDef
from .inference import viewed


def _reshape(array: Any, *, shape: Any, order: Any) -> Any:
    return array.reshape(shape, order=order)


def _reshape_is_view(array: Any, *, shape: Any, order: Any) -> bool:
    if type(array) is not np.ndarray:  # another library's array, whose reshape has no ``copy``
        return bool(array.ndim and np.may_share_memory(array, array.reshape(shape, order=order)))
    try:
        array.reshape(shape, order=order, copy=False)
    except ValueError:
        return False
    return True


def _ravel(array: Any, *, order: Any) -> Any:
    return array.ravel(order)


def _ravel_is_view(array: Any, *, order: Any) -> bool:
    order = order.upper()
    if order == "K":
        array = array.transpose(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
    flags = array.flags
    return bool((order != "F" and flags.c_contiguous) or (order in "FA" and flags.f_contiguous))


def _infer_flat(spec: Spec, *, order: Any) -> Result:
    np.empty(0).ravel(order)  # checks the order
    return (math.prod(spec.shape),), spec.dtype


RESHAPE = view_op("reshape", _reshape, viewed(_reshape))
RAVEL = view_op("ravel", _ravel, _infer_flat)
FLATTEN = OpDef(
    "flatten",
    lambda array, order: array.flatten(order),
    _infer_flat,
    infer_partly=RAVEL.infer_partly,
    scalar_result=False,
)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Handle:
    if type(shape) is not tuple:
        shape = tuple(shape) if np.iterable(shape) else (shape,)
    # NumPy refuses a flag as a length, so it has to reach NumPy as one.
    attrs = {"shape": tuple(size if type(size) is bool else operator.index(size) for size in shape), "order": order}
    if copy:
        return view(a.copy(order=order), RESHAPE, (), attrs)
    if copy is False:
        a.resolve().reshape(shape, order=order, copy=False)  # only the layout tells whether to raise
    return view(a, RESHAPE, (), attrs, aliases=_reshape_is_view)


@implements(np.ravel)
def ravel(a: Any, order: Any = "C") -> Handle:
    np.empty(0).ravel(order)
    return view(a, RAVEL, (), {"order": order or "C"}, aliases=_ravel_is_view, keeps_scalar=False)


@method("flatten")
def _flatten(self: Handle, order: Any = "C") -> Handle:
    return call(FLATTEN, self, order=order)


@functools.cache
def _view_op_of(function: Callable[..., Any]) -> OpDef:
    return view_op(function.__name__, function, viewed(function))


def define_view(
    function: Callable[..., Any], parameters: str, *, writable: bool = True, keeps_scalar: bool = True
) -> Callable[..., Handle]:
    """Register a NumPy function that always gives a view of its first argument. ``parameters`` names them all."""
    first, *names = parameters.split()
    op = _view_op_of(function)

    @implements(function)
    def make_view(*args: Any, **attrs: Any) -> Handle:
        attrs.update(zip((first, *names), args, strict=False))
        base = attrs.pop(first)
        attrs = snapshot_attribute(attrs) if attrs else attrs
        return view(base, op, (), attrs, writable=writable, keeps_scalar=keeps_scalar and writable)

    return make_view


define_view(np.transpose, "a axes")
define_view(np.matrix_transpose, "x")
define_view(np.swapaxes, "a axis1 axis2")
define_view(np.moveaxis, "a source destination")
define_view(np.squeeze, "a axis")
define_view(np.expand_dims, "a axis", keeps_scalar=False)
define_view(np.rot90, "m k axes")


def _define_at_least(function: Callable[..., Any], rank: int) -> None:
    op = _view_op_of(function)

    def widen(array: Array) -> Handle:
        has_rank = isinstance(array, Handle) and len(array._type().shape or ()) >= rank
        return array if has_rank else view(array, op, keeps_scalar=False)  # type: ignore[return-value]

    @implements(function)
    def at_least(*arrays: Any) -> Any:
        results = [widen(x) if isinstance(x, Array) else function(x) for x in arrays]
        return results[0] if len(results) == 1 else tuple(results)


_define_at_least(np.atleast_1d, 1)
_define_at_least(np.atleast_2d, 2)
_define_at_least(np.atleast_3d, 3)

_windows = define_view(sliding_window_view, "x window_shape axis", writable=False)


@implements(sliding_window_view)
def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Handle:
    if writeable:
        raise ValueError("sliding windows over a handle cannot be writeable: write to the handle itself")
    return _windows(x, window_shape, axis)
