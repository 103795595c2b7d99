"""Views of an array under another shape, and questions about shapes."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from ..._array.array import Array, values
from ..._array.calls import call
from ..._array.keys import snapshot_attribute
from ..._array.op import SQUARE
from ..._array.state import HandleState, wrap
from ..._array.views import view, view_op
from ..._array.writes import spec_for
from ..._base.array_spec import Result, Shape, Spec, as_shape
from ..._base.errors import ObjectDtypeError
from ..._base.op_def import OpDef
from ..._placement.scope import current_scope
from ..definitions import Function, settled
from ..family import Family
from ..inference import broadcast, numpy_op, shaped_dummy, viewed
from ..known_layouts import is_surely_contiguous, reshape_cannot_copy
from ..outputs import call_or_write
from .conversions import copy_of
from .indexing import getitem

FAMILY = Family()

# Reshapes and transposes: views of an array under another shape.


def _reshape(array: Any, *, shape: Any, order: Any) -> Any:
    return array.reshape(shape, order=order)


def _reshape_in_place(array: Any, *, shape: Any, order: Any) -> Any:
    return array.reshape(shape, order=order, copy=False)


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
# Where no layout can make them copy. They need no node, and no storage in case they do.
RESHAPE_IN_PLACE = view_op("reshape", _reshape_in_place, viewed(_reshape))
RAVEL_IN_PLACE = view_op("ravel", _reshape_in_place, viewed(_reshape))
FLATTEN = OpDef(
    "flatten",
    lambda array, order: array.flatten(order),
    _infer_flat,
    infer_partly=RAVEL.infer_partly,
    scalar_result=False,
)


def _shape_without_layout(a: Any) -> Shape | None:
    """Of an array of several elements that is pending on the host."""
    if not isinstance(a, HandleState) or a._numpy is not None or not current_scope().is_usual:
        return None
    shape = a._type().shape
    return shape if shape and math.prod(shape) > 1 and a._runtime.has_only_host else None


@FAMILY.view(np.reshape, weight=1, fuses=True)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> HandleState:
    if type(shape) is not tuple:
        shape = tuple(shape) if np.iterable(shape) else (shape,)
    # NumPy refuses a flag as a length, so it has to reach NumPy as one.
    attrs = {"shape": tuple(size if type(size) is bool else operator.index(size) for size in shape), "order": order}
    if copy:
        return view(copy_of(a, order), RESHAPE, (), attrs)
    if copy is False:
        a._resolve().reshape(shape, order=order, copy=False)  # only the layout tells whether to raise
    if order == "C" and (old := _shape_without_layout(a)):
        new = np.broadcast_to(False, old).reshape(attrs["shape"]).shape
        if reshape_cannot_copy(a, old, new):
            return view(a, RESHAPE_IN_PLACE, (), attrs)
    return view(a, RESHAPE, (), attrs, aliases=_reshape_is_view)


@FAMILY.view(np.ravel, weight=1)
def ravel(a: Any, order: Any = "C") -> HandleState:
    np.empty(0).ravel(order)
    if order == "C" and _shape_without_layout(a) and is_surely_contiguous(a):
        return view(a, RAVEL_IN_PLACE, (), {"shape": (-1,), "order": order})
    return view(a, RAVEL, (), {"order": order or "C"}, aliases=_ravel_is_view, keeps_scalar=False)


@FAMILY.compute(np.ndarray.flatten, kernel=FLATTEN)
def _flatten(self: HandleState, order: Any = "C") -> HandleState:
    return call(FLATTEN, self, order=order)


@functools.cache
def _view_op_of(function: Callable[..., Any]) -> OpDef:
    return view_op(function.__name__, function, viewed(function))


def define_view(
    function: Callable[..., Any], parameters: str, *, writable: bool = True, keeps_scalar: bool = True
) -> Callable[..., HandleState]:
    """Register a NumPy function that always gives a view of its first argument. ``parameters`` names them all."""
    first, *names = parameters.split()
    op = _view_op_of(function)

    @FAMILY.view(function)
    def make_view(*args: Any, **attrs: Any) -> HandleState:
        attrs.update(zip((first, *names), args, strict=False))
        base = attrs.pop(first)
        attrs = snapshot_attribute(attrs) if attrs else attrs
        return view(base, op, (), attrs, writable=writable, keeps_scalar=keeps_scalar and writable)

    return make_view


transpose = define_view(np.transpose, "a axes")
define_view(np.matrix_transpose, "x")
define_view(np.linalg.matrix_transpose, "x")
define_view(np.swapaxes, "a axis1 axis2")
define_view(np.moveaxis, "a source destination")
define_view(np.squeeze, "a axis")
define_view(np.expand_dims, "a axis", keeps_scalar=False)
define_view(np.rot90, "m k axes")


def _define_at_least(function: Callable[..., Any], rank: int) -> None:
    op = _view_op_of(function)

    def widen(array: Array) -> HandleState:
        has_rank = isinstance(array, HandleState) and len(array._type().shape or ()) >= rank
        return array if has_rank else view(array, op, keeps_scalar=False)  # type: ignore[return-value]

    @FAMILY.view(function)
    def at_least(*arrays: Any) -> Any:
        results = [widen(x) if isinstance(x, Array) else function(x) for x in arrays]
        return results[0] if len(results) == 1 else tuple(results)


_define_at_least(np.atleast_1d, 1)
_define_at_least(np.atleast_2d, 2)
_define_at_least(np.atleast_3d, 3)

_windows = define_view(sliding_window_view, "x window_shape axis", writable=False)


@FAMILY.view(sliding_window_view)
def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> HandleState:
    if writeable:
        raise ValueError("sliding windows over a handle cannot be writeable: write to the handle itself")
    return _windows(x, window_shape, axis)


def in_shape(self: HandleState, shape: Any) -> HandleState:
    """The view that the handle becomes by ``h.shape = shape``."""
    if self._is_scalar():
        raise AttributeError("the shape of a scalar cannot be set")
    reshape(self, shape)  # raises if the size is wrong
    try:
        return reshape(self, shape, copy=False)
    except ValueError:
        raise AttributeError("this shape needs a copy, so it cannot be set in place: use reshape()") from None


# Views that stretch an array to a larger shape. They are read-only, since their elements share memory.


def as_handles(*objects: Any) -> list[HandleState]:
    """Handles as they are, and snapshots of all else."""
    return [
        item if isinstance(item, HandleState) else wrap(value)
        for item, value in zip(objects, values(*objects), strict=True)
    ]


def _infer_broadcast_to(spec: Spec, *, shape: Shape) -> Result:
    if spec.shape is not None:
        np.broadcast_to(shaped_dummy(Spec(spec.shape, np.dtype(bool))), shape)
    return shape, spec.dtype


def _broadcast_with(array: Any, *others: Any) -> Any:
    shape = np.broadcast_shapes(array.shape, *(other.shape for other in others))
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _infer_broadcast_with(*specs: Spec) -> Result:
    return broadcast(*(spec.shape for spec in specs)), specs[0].dtype


BROADCAST_TO = view_op("broadcast_to", np.broadcast_to, _infer_broadcast_to, infer_partly=_infer_broadcast_to)
# For shapes that the data decide.
BROADCAST_WITH = view_op("broadcast_arrays", _broadcast_with, _infer_broadcast_with)


@FAMILY.view(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> HandleState:
    return view(array, BROADCAST_TO, (), {"shape": as_shape(settled(shape))}, writable=False, keeps_scalar=False)


def _broadcast_read_only(*args: Any, subok: bool = False) -> Any:
    """NumPy's stretched arrays can still be written, with a warning."""
    results = np.broadcast_arrays(*args)
    for result, given in zip(results, args, strict=True):
        if result.shape != np.shape(given):
            result.flags.writeable = False
    return results


@FAMILY.view(np.broadcast_arrays, run=_broadcast_read_only)
def broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    try:
        handles = as_handles(*args)
    except ObjectDtypeError:  # Matplotlib broadcasts its options, None among them, beside the data
        return NotImplemented
    if any(handle._type().shape is None for handle in handles):
        return tuple(
            view(handle, BROADCAST_WITH, values(*handles[:i], *handles[i + 1 :]), keeps_scalar=False)
            for i, handle in enumerate(handles)
        )
    shape = broadcast(*(handle.shape for handle in handles))
    handles = [getitem(handle, ...) if handle._type().scalar else handle for handle in handles]
    return tuple(handle if handle.shape == shape else broadcast_to(handle, shape) for handle in handles)


# Diagonals and traces.

define_view(np.diagonal, "a offset axis1 axis2", writable=False)


def _trace_shape(shape: Shape, *, dtype: Any = None, **attrs: Any) -> Shape:
    return np.diagonal(np.broadcast_to(0, shape), **attrs).shape[:-1]


TRACE = numpy_op("trace", np.trace, _trace_shape, drops_axes=True)


@FAMILY.compute(np.trace, kernel=TRACE)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    attrs = {} if dtype is None else {"dtype": np.dtype(dtype)}
    return call_or_write(TRACE, out, a, offset=offset, axis1=axis1, axis2=axis2, **attrs)


def _square(shape: Shape, *, k: int) -> Shape:
    return (shape[0] + abs(k),) * 2


def _is_matrix(array: Any, *, k: int) -> bool:
    return bool(array.ndim == 2)


# np.diag makes a new matrix of a vector, and gives a read-only view of a matrix.
DIAG_OF_VECTOR = numpy_op("diag", np.diag, _square, probe=lambda v, k: np.diag(v, 0 * k), scalar_result=False)
DIAG_OF_MATRIX = view_op("diag", np.diag, viewed(np.diag))


@FAMILY.compute(np.diag, aliases=lambda v, k=0: np.ndim(v) == 2, growth=SQUARE, sized="k")
def diag(v: Array, k: int = 0) -> Any:
    shape = v._type().shape
    if shape is None:
        return view(v, DIAG_OF_MATRIX, (), {"k": k}, aliases=_is_matrix, keeps_scalar=False)
    if len(shape) == 2:
        return view(v, DIAG_OF_MATRIX, (), {"k": k}, writable=False)
    return call_or_write(DIAG_OF_VECTOR, None, v, k=k)


# Splitting an array into a list of views.


def _define_split(function: Callable[..., Any], default_axis: int) -> None:
    def piece(array: Any, *, cuts: Any, position: int, **attrs: Any) -> Any:
        return function(array, cuts, **attrs)[position]

    op = view_op(function.__name__, piece, viewed(piece))

    @FAMILY.view(function)
    def split(ary: Any, indices_or_sections: Any, axis: int | None = None) -> Any:
        if not isinstance(ary, Array):
            return NotImplemented
        cuts = np.asarray(indices_or_sections).tolist()
        attrs = {} if axis is None else {"axis": axis}
        spec = spec_for(ary)
        if spec.shape is None or spec.dtype is None:
            count = len(np.array_split(np.empty(0), cuts))
            return [view(ary, op, (), {"cuts": cuts, "position": i, **attrs}) for i in range(count)]
        pieces = function(shaped_dummy(spec), cuts, **attrs)
        axis = normalize_axis_index(min(default_axis, len(spec.shape) - 1) if axis is None else axis, len(spec.shape))
        ends = cuts if type(cuts) is list else list(itertools.accumulate(part.shape[axis] for part in pieces[:-1]))
        return [
            getitem(ary, (*[slice(None)] * axis, slice(*bounds))) for bounds in itertools.pairwise([0, *ends, None])
        ]


_define_split(np.split, 0)
_define_split(np.array_split, 0)
_define_split(np.vsplit, 0)
_define_split(np.hsplit, 1)
_define_split(np.dsplit, 2)


# NumPy functions that read only shapes and dtypes, and so need no data.


def _define_question(function: Any, stand_in: Function) -> None:
    def plain(item: Any) -> Any:
        return stand_in(item) if isinstance(item, Array) else item

    @FAMILY.compute(function, weight=0, is_query=True)
    def inspect(*args: Any, **kwargs: Any) -> Any:
        return function(*map(plain, args), **{name: plain(item) for name, item in kwargs.items()})


_function: object
# Each stand-in asks for one of the two facts, since the other may be one that the data decide.
for _function in (np.shape, np.ndim, np.size):
    _define_question(_function, lambda array: shaped_dummy(Spec(array.shape, np.dtype(bool))))
for _function in (np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj):
    _define_question(_function, lambda array: np.empty(0, array.dtype))
