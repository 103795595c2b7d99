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
from .._array.handle import Handle, method
from .._array.keys import fixed_attrs, snapshot_attribute
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Result, Spec
from .._base.op_def import Attrs, OpDef
from .inference import viewed
from .protocols import as_method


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


def _parse_reshape(order: Any, *shape: Any) -> Attrs:
    # NumPy refuses a flag as a length, so it has to reach NumPy as one.
    return {"shape": tuple(size if type(size) is bool else operator.index(size) for size in shape), "order": order}


_reshape_attrs = fixed_attrs(_parse_reshape)


@fixed_attrs
def _transpose_attrs(*axes: Any) -> Attrs:
    return {"axes": axes or None}


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Handle:
    if type(shape) is not tuple:
        shape = tuple(shape) if np.iterable(shape) else (shape,)
    attrs: Attrs
    try:
        attrs = _reshape_attrs(order, *shape)
    except TypeError:
        attrs = _parse_reshape(order, *shape)
    if copy:
        return view(a.copy(order=order), RESHAPE, (), attrs)
    if copy is False:
        a.resolve().reshape(shape, order=order, copy=False)  # only the layout tells whether to raise
    return view(a, RESHAPE, (), attrs, aliases=_reshape_is_view)


@method("reshape")
def _reshape_method(self: Handle, *shape: Any, order: Any = "C", copy: bool | None = None) -> Handle:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)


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


transpose = define_view(np.transpose, "a axes")
matrix_transpose = define_view(np.matrix_transpose, "x")
define_view(np.swapaxes, "a axis1 axis2")
define_view(np.moveaxis, "a source destination")
define_view(np.squeeze, "a axis")
define_view(np.expand_dims, "a axis", keeps_scalar=False)
define_view(np.rot90, "m k axes")


def _define_at_least(function: Callable[..., Any]) -> None:
    op = _view_op_of(function)

    @implements(function)
    def at_least(*arrays: Any) -> Any:
        results = [view(x, op, keeps_scalar=False) if isinstance(x, Array) else function(x) for x in arrays]
        return results[0] if len(results) == 1 else tuple(results)


_define_at_least(np.atleast_1d)
_define_at_least(np.atleast_2d)
_define_at_least(np.atleast_3d)

_windows = define_view(sliding_window_view, "x window_shape axis", writable=False)


@implements(sliding_window_view)
def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Handle:
    if writeable:
        raise ValueError("sliding windows over a handle cannot be writeable: write to the handle itself")
    return _windows(x, window_shape, axis)


as_method(np.ravel)
as_method(np.swapaxes)
as_method(np.squeeze)
method("mT")(property(matrix_transpose))


@method("transpose")
def _transpose_method(self: Handle, *axes: Any) -> Handle:
    if len(axes) == 1:
        return transpose(self, axes[0])
    try:
        attrs = _transpose_attrs(*axes)
    except TypeError:
        return transpose(self, axes)
    return view(self, _view_op_of(np.transpose), (), attrs)


method("T")(property(_transpose_method))
