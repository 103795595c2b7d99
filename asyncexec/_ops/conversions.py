"""``np.array`` and its relatives, and the rarer functions that give their argument itself or a view of it."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._array.array import Array, holds_arrays, values
from .._array.calls import call
from .._array.creation import asarray
from .._array.handle import Handle
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Result, Spec
from .._base.op_def import OpDef
from .broadcasting import as_handles
from .definitions import Function, settled
from .filling import named_device
from .joining import nested


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
    **options: Any,
) -> Handle:
    """As ``np.array``, for a handle or anything else."""
    device = named_device(device)
    if not isinstance(object, Array) and not holds_arrays(object):
        return asarray(np.array(object, dtype, copy=None, order=order, ndmin=ndmin, **options), device=device)
    if copy is False and not isinstance(object, Array):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    is_list = not isinstance(object, Array)
    if is_list and dtype is None and order == "K" and not ndmin and device is None:
        return nested(object)  # placed as any op is
    [source] = as_handles(object)
    if source._type().scalar:
        source = np.copy(source)  # type: ignore[assignment]
    if copy is False:
        np.array(source.resolve(), dtype, copy=False, order=order)  # only the layout tells whether to raise
    dtype, order = source._type().dtype if dtype is None else dtype, order or "K"
    if dtype is not None:
        result = source.astype(dtype, order=order, copy=bool(copy) and not is_list)
    elif copy:
        result = source.copy(order=order)
    else:
        result = source if order == "K" else view(source, IN_ORDER, (), {"order": order}, aliases=_is_in_order)
    if ndmin:
        result = view(result, AT_LEAST, (), {"ndmin": operator.index(ndmin)}, keeps_scalar=False)
    return asarray(result, device=device)


def _in_order(array: Any, *, order: str) -> Any:
    return array.astype(array.dtype, order=order, copy=False)


def _is_in_order(array: Any, *, order: str) -> bool:
    return bool(array.flags[{"C": "C", "F": "F"}.get(order.upper(), "FORC")])


def _at_least(array: Any, *, ndmin: int) -> Any:
    return array[(None,) * (ndmin - array.ndim) + (...,)]


IN_ORDER = view_op("asarray", _in_order, lambda spec, order: spec[:2])
AT_LEAST = view_op(
    "asarray", _at_least, lambda spec, ndmin: ((1,) * (ndmin - len(spec.shape)) + spec.shape, spec.dtype)
)


@implements(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> Handle:
    return array(a, dtype, copy=copy, order=order, device=device)


@implements(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Handle:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def _asfortranarray(a: Any, dtype: Any = None) -> Handle:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.require)
def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Handle:
    np.require(np.empty(0), None, requirements)  # checks them
    flags = {flag[0].upper() for flag in requirements or ()}
    order = "F" if "F" in flags else "C" if "C" in flags else "K"
    if flags & {"O", "W"} and isinstance(a, Handle) and _is_read_only(a):
        return array(a, dtype, order="C" if order == "K" else order)
    return array(a, dtype, copy=None, order=order)


def _is_read_only(handle: Handle) -> bool:
    return not handle._as_path().writable


def _define_maker(function: Function) -> None:
    """For ``like=``. These read what may change or be used up, so they run at the call."""

    @implements(function)
    def make(*args: Any, **kwargs: Any) -> Any:
        made = function(*map(settled, args), **{name: settled(item) for name, item in kwargs.items()})
        return asarray(made) if type(made) is np.ndarray else made


for _maker in (np.fromfunction, np.fromiter, np.fromstring, np.fromfile, np.loadtxt, np.genfromtxt, np.tri):
    _define_maker(_maker)


@implements(np.rollaxis)
def _rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    # The lengths of a stand-in tell where each axis goes.
    order = np.rollaxis(np.broadcast_to(0, range(a.ndim)), settled(axis), settled(start)).shape
    return np.transpose(a, order)


@implements(np.ix_)
def _ix(*args: Any) -> tuple[Handle, ...]:
    grids = []
    for position, indices in enumerate(args):
        [vector] = as_handles(indices if isinstance(indices, Array) or holds_arrays(indices) else np.ix_(indices)[0])
        if (shape := vector._type().shape) is not None and len(shape) != 1:
            raise ValueError("Cross index must be 1 dimensional")
        vector = vector.nonzero()[0] if vector.dtype == bool else vector
        grids.append(vector.reshape([-1 if axis == position else 1 for axis in range(len(args))]))
    return tuple(grids)


# For the next two the data decide which view it is. A node finds that out once, so later writes do not change it.


def _nonzero_bounds(array: Any, *, trim: str, axis: Any) -> Any:
    """For each axis, the start and the stop of what ``trim_zeros`` keeps."""
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
    bounds = np.array([(0, length) for length in array.shape], np.intp).reshape(-1, 2)
    found = np.nonzero(array) if array.ndim else ()
    for each in axes:
        if not found[each].size:
            bounds[each, 1] = 0
            continue
        if "f" in trim:
            bounds[each, 0] = found[each].min()
        if "b" in trim:
            bounds[each, 1] = found[each].max() + 1
    return bounds


def _infer_bounds(spec: Spec, **attrs: Any) -> Result:
    np.trim_zeros(np.ones((1,) * len(spec.shape)), **attrs)
    return (len(spec.shape), 2), np.dtype(np.intp)


def _within(array: Any, bounds: Any) -> Any:
    return array[(*(slice(start, stop) for start, stop in bounds.tolist()), ...)]


BOUNDS = OpDef("trim_zeros", _nonzero_bounds, _infer_bounds, cost=4, scalar_result=False)
TRIMMED = view_op("trim_zeros", _within, lambda spec, bounds: (None if spec.shape else (), spec.dtype))


@implements(np.trim_zeros)
def _trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Handle:
    np.trim_zeros(np.ones(1), trim)  # checks it
    return view(filt, TRIMMED, values(call(BOUNDS, filt, trim=trim.lower(), axis=settled(axis))))


def _is_close_to_real(array: Any, *, tol: Any) -> Any:
    return np.bool_(np.real_if_close(array, tol).dtype.kind != "c")


def _one_flag(spec: Spec, **attrs: Any) -> Result:
    return (), np.dtype(bool)


def _real_if(array: Any, is_close: Any) -> Any:
    return array.real if is_close else array


def _any_dtype(spec: Spec, is_close: Spec) -> Result:
    return spec.shape, None


IS_CLOSE_TO_REAL = OpDef("real_if_close", _is_close_to_real, _one_flag, infer_partly=_one_flag, cost=4)
REAL_IF = view_op("real_if_close", _real_if, _any_dtype, infer_partly=_any_dtype)


@implements(np.real_if_close)
def _real_if_close(a: Any, tol: Any = 100) -> Handle:
    a = array(a, copy=None)
    if (dtype := a._type().dtype) is not None and dtype.kind != "c":
        return a  # type: ignore[no-any-return]
    return view(a, REAL_IF, values(call(IS_CLOSE_TO_REAL, a, tol=settled(tol))), keeps_scalar=False)
