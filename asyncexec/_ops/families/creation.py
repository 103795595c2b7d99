"""Making arrays, and converting to them."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..._array.array import Array, holds_arrays, values
from ..._array.calls import call, call_many
from ..._array.op import ANYTHING, OUTER, PROTOTYPE, SIZES, SQUARE
from ..._array.stacking import NEST
from ..._array.state import HandleState
from ..._array.views import view, view_op
from ..._base.array_spec import DType, Result, Shape, Spec, as_shape
from ..._base.device_spec import HOST
from ..._base.op_def import OpDef
from ..._base.thresholds import CHEAP
from ..._placement.policy import DevicePolicy
from ..._placement.scope import changed_scope, current_scope
from ..definitions import Function, dtypes_alone, is_deferred, settled
from ..family import Family
from ..inference import broadcast, miniature, shaped_dummy
from . import conversions
from .conversions import asarray, cast, copy_of
from .indexing import nonzero
from .shapes import as_handles, broadcast_arrays, reshape, transpose

FAMILY = Family()

# New arrays that hold one value. They are made by workers, so a loop of them meets the executor's limits.


def named_device(device: Any) -> Any:
    """A ``device`` argument may also be NumPy's own name for the host."""
    return HOST if type(device) is str and device == "cpu" else device


def on_device(device: Any) -> contextlib.AbstractContextManager[None]:
    if device is None:
        return contextlib.nullcontext()
    return changed_scope(request=HOST.merge(named_device(device)))


def create(op: OpDef, device: Any, /, *objects: Any, **attrs: Any) -> HandleState:
    with on_device(device):
        return call(op, *objects, **attrs)


def creation_op(function: Function, infer: Function, **traits: Any) -> OpDef:
    return OpDef(function.__name__, function, infer, scalar_result=False, **traits)


def checked(shape: Shape, dtype: DType) -> Result:
    if math.prod(filter(None, shape)) * dtype.itemsize > np.iinfo(np.intp).max:
        raise ValueError(f"an array of shape {shape} and dtype {dtype} is too big for any memory")
    np.empty((0,) * len(shape))  # raises if there are too many dimensions
    return shape, dtype


def _filling_op(function: Function) -> OpDef:
    def infer(*, shape: Shape, **attrs: Any) -> Result:
        with np.errstate(all="ignore"):
            probe = function(shape=0 if 0 in shape else 1, **attrs)
        return checked(shape + probe.shape[1:], probe.dtype)  # a subarray dtype adds axes

    return creation_op(function, infer)


_FILL = {function: _filling_op(function) for function in (np.empty, np.zeros, np.ones, np.full)}


def _dtype(dtype: Any) -> DType | None:
    return None if dtype is None else np.dtype("T" if dtype is np.dtypes.StringDType else dtype)


def _define_filling(function: Function) -> None:
    @FAMILY.compute(function, takes=SIZES, sized="shape")
    def fill(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> HandleState:
        return create(_FILL[function], device, shape=as_shape(settled(shape)), dtype=_dtype(dtype), order=order)


def _is_array(fill_value: Any) -> bool:
    return is_deferred(fill_value) or np.ndim(fill_value) > 0


def _check_fill(fill: Spec, shape: Shape) -> None:
    extra = max(0, len(fill.shape) - len(shape))
    if fill.shape[:extra] != (1,) * extra:
        raise ValueError(f"could not broadcast input array from shape {fill.shape} into shape {shape}")
    np.broadcast_to(shaped_dummy(Spec(fill.shape[extra:], np.dtype(bool))), shape)


def _infer_spread(fill: Spec, *, shape: Shape, dtype: DType | None, order: Any) -> Result:
    np.empty(0, order=order)
    if fill.shape is not None:
        _check_fill(fill, shape)
    if dtype is None:
        return (shape, None) if fill.dtype is None else checked(shape, fill.dtype)
    return checked(shape, np.empty(0, dtype).dtype)


def _spread(fill: Any, **attrs: Any) -> Any:
    return np.full_like(fill, fill, **attrs)


SPREAD = OpDef("full", _spread, _infer_spread, None, _infer_spread, scalar_result=False)


@FAMILY.compute(np.full, takes=SIZES, sized="shape")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> HandleState:
    attrs = {"shape": as_shape(settled(shape)), "dtype": _dtype(dtype), "order": order or "C"}
    if _is_array(fill_value):
        return create(SPREAD, device, fill_value, **attrs)
    return create(_FILL[np.full], device, fill_value=fill_value, **attrs)


def _define_like(function: Function, plain: Function) -> Function:
    def infer(spec: Spec, *fill: Spec, shape: Shape | None = None, **attrs: Any) -> Result:
        shape = spec.shape if shape is None else shape
        if fill and fill[0].shape is not None and shape is not None:
            _check_fill(fill[0], shape)
        if spec.dtype is None and attrs["dtype"] is None:
            return shape, None
        length = (0,) if shape is None or 0 in shape else (1,)
        with np.errstate(all="ignore"):
            probe = function(
                miniature(Spec(length, attrs["dtype"] if spec.dtype is None else spec.dtype)),
                *([0] if fill else []),
                **attrs,
            )
        return (None, probe.dtype) if shape is None else checked(shape + probe.shape[1:], probe.dtype)

    # The prototype is an operand because its layout, which the result copies, is known only once it is computed.
    requested = creation_op(function, infer, infer_partly=infer)
    beside = dataclasses.replace(requested, anchors=(0,))

    def like(prototype: Any, dtype: Any, order: Any, shape: Any, device: Any, **fill: Any) -> HandleState:
        attrs = {"dtype": _dtype(dtype), "order": order}
        if shape is not None:
            attrs["shape"] = as_shape(settled(shape))
        extras = [fill.pop("fill_value")] if fill and _is_array(fill["fill_value"]) else []
        with on_device(device):
            request = current_scope().request
            if request is None:
                return call(beside, prototype, *extras, **fill, **attrs)
            array_type = prototype._type()
            if request.device_type != "CPU" and array_type.known and not extras:
                # Only a CPU promises NumPy's layout, so nothing has to be copied.
                attrs = {"shape": array_type.shape, **attrs, "order": "F" if order == "F" else "C"}
                attrs["dtype"] = array_type.dtype if dtype is None else attrs["dtype"]
                return call(_FILL[plain], **fill, **attrs)
            with changed_scope(policy=DevicePolicy.SILENT):
                return call(requested, prototype, *extras, **fill, **attrs)

    return like


def _define_plain_like(function: Function, plain: Function) -> None:
    like = _define_like(function, plain)

    @FAMILY.compute(function, takes=PROTOTYPE, sized="shape")
    def plain_like(
        a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
    ) -> Any:
        return like(a, dtype, order, shape, device)


for _plain, _like in ((np.empty, np.empty_like), (np.zeros, np.zeros_like), (np.ones, np.ones_like)):
    _define_filling(_plain)
    _define_plain_like(_like, _plain)

_full_like = _define_like(np.full_like, np.full)


@FAMILY.compute(np.full_like, takes=PROTOTYPE, sized="shape")
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    return _full_like(a, dtype, order, shape, device, fill_value=fill_value)


# New arrays that follow a rule: ranges, grids and identity matrices.

_REAL = (int, float, np.integer, np.floating)


def _arange(*, start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    return np.arange(start, stop, step, dtype=dtype)


def _infer_arange(*, start: Any, stop: Any, step: Any, dtype: Any) -> Result:
    with np.errstate(all="ignore"):
        try:
            steps = float((stop - start) / step)
        except OverflowError:
            steps = math.nan
        if not 2 < steps < np.iinfo(np.intp).max:  # short, or refused
            probe = _arange(start=start, stop=stop, step=step, dtype=dtype)
            return probe.shape, probe.dtype
        if dtype is None:
            dtype = np.result_type(np.intp, *(np.asarray(number).dtype for number in (start, stop, step)))
        np.arange(3, dtype=dtype)  # not every dtype can count
        first = np.empty(2, dtype)
        first[0], first[1] = start, start + step  # nor hold these
    return checked((math.ceil(steps),), dtype)


ARANGE = OpDef("arange", _arange, _infer_arange, scalar_result=False)


def _is_long_range(start: Any = 0, stop: Any = 0, step: Any = 1, dtype: Any = None) -> bool:
    return bool(abs(float(stop) - float(start)) > CHEAP * abs(float(step)))


@FAMILY.compute(np.arange, takes=SIZES, needs_plan=_is_long_range)
def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> HandleState:
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, stop, step = map(settled, (start, stop, step))
    if stop is None:
        start, stop = None, start
    dtype = None if dtype is None else np.dtype(dtype)
    given = [number for number in (start, stop, step) if number is not None]
    if all(isinstance(number, _REAL) and not isinstance(number, np.timedelta64) for number in given) and (
        dtype is None or dtype.kind in "biufc"
    ):
        start, step = 0 if start is None else start, 1 if step is None else step
        return create(ARANGE, device, start=start, stop=stop, step=step, dtype=dtype)
    # Dates and complex numbers: only NumPy knows how many there are.
    with on_device(device):
        ends = (stop,) if start is None else (start, stop)
        return asarray(np.arange(*ends, step=step, dtype=dtype))  # type: ignore[call-overload]


def _infer_linspace(start: Any, stop: Any, *, num: int, axis: int, **attrs: Any) -> Any:
    first, last = (miniature(end) if type(end) is Spec else end for end in (start, stop))
    with np.errstate(all="ignore"):
        probe = np.linspace(first, last, min(num, 2), axis=axis, **attrs)
    ends = broadcast(*(end.shape for end in (start, stop) if type(end) is Spec))
    axis = normalize_axis_index(axis, len(ends) + 1)
    shape = (*ends[:axis], num, *ends[axis:])
    if attrs.get("retstep"):
        return [checked(shape, probe[0].dtype), (ends, probe[1].dtype)]
    return checked(shape, probe.dtype)


LINSPACE = creation_op(np.linspace, _infer_linspace, cost=3)
LINSPACE_BETWEEN = creation_op(np.linspace, _infer_linspace, infer_partly=dtypes_alone(_infer_linspace), cost=3)
LINSPACE_AND_STEP = OpDef("linspace", np.linspace, _infer_linspace, 2, cost=3)


@FAMILY.compute(np.linspace, takes=SIZES, kernel=LINSPACE, sized="num")
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    num = operator.index(num)
    attrs = {"num": num, "endpoint": endpoint, "dtype": None if dtype is None else np.dtype(dtype), "axis": axis}
    if retstep:
        with on_device(device):
            if num - bool(endpoint) > 0:
                return call_many(LINSPACE_AND_STEP, start, stop, retstep=True, **attrs)
            return linspace(start, stop, **attrs), math.nan
    if any(is_deferred(end) or np.ndim(end) for end in (start, stop)):
        return create(LINSPACE_BETWEEN, device, start, stop, **attrs)
    return create(LINSPACE, device, start=start, stop=stop, **attrs)


def _infer_eye(*, N: int, M: int, k: int, **attrs: Any) -> Result:
    return checked(as_shape((N, M)), np.eye(1, **attrs).dtype)


EYE = creation_op(np.eye, _infer_eye)


@FAMILY.compute(np.eye, takes=SIZES, growth=SQUARE, sized="N M")
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", *, device: Any = None) -> HandleState:
    rows, columns, k = map(operator.index, (N, N if M is None else M, k))
    return create(EYE, device, N=rows, M=columns, k=k, dtype=np.dtype(dtype), order=order)


@FAMILY.compute(np.identity, takes=SIZES, growth=SQUARE, sized="n")
def identity(n: Any, dtype: Any = None) -> HandleState:
    return eye(n, dtype=dtype)


@FAMILY.compute(np.meshgrid, aliases=lambda *args, copy=True, **options: not copy, growth=OUTER)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Sequence[HandleState]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids: Sequence[HandleState] = [
        reshape(vector, [-1 if other == axis else 1 for other in range(len(xi))])
        for vector, axis in zip(as_handles(*xi), axes, strict=True)
    ]
    if not sparse:
        grids = broadcast_arrays(*grids)
    grids = [copy_of(grid) if copy else grid for grid in grids]
    gives_list = isinstance(np.meshgrid(copy=copy, sparse=sparse), list)  # in one case, before NumPy 2.5
    return grids if gives_list else tuple(grids)


# ``np.array`` and its relatives, and the rarer functions that give their argument itself or a view of it.


@FAMILY.compute(np.array, takes=ANYTHING, fuses=True)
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
) -> HandleState:
    """As ``np.array``, for a handle or anything else."""
    device = named_device(device)
    if not isinstance(object, Array) and not holds_arrays(object):
        return asarray(np.array(object, dtype, copy=None, order=order, ndmin=ndmin, **options), device=device)
    if copy is False and not isinstance(object, Array):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    is_list = not isinstance(object, Array)
    if is_list and dtype is None and order == "K" and not ndmin and device is None:
        return call(NEST, *object)  # placed as any op is
    [source] = as_handles(object)
    if source._type().scalar:
        source = conversions.copy(source)
    if copy is False:
        np.array(source._resolve(), dtype, copy=False, order=order)  # only the layout tells whether to raise
    dtype, order = source._type().dtype if dtype is None else dtype, order or "K"
    if dtype is not None:
        result = cast(source, dtype, order=order, copy=bool(copy) and not is_list)
    elif copy:
        result = copy_of(source, order)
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


@FAMILY.compute(np.asarray, np.asanyarray, takes=ANYTHING, fuses=True)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> HandleState:
    return array(a, dtype, copy=copy, order=order, device=device)


@FAMILY.compute(np.ascontiguousarray, takes=ANYTHING)
def _ascontiguousarray(a: Any, dtype: Any = None) -> HandleState:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@FAMILY.compute(np.asfortranarray, takes=ANYTHING)
def _asfortranarray(a: Any, dtype: Any = None) -> HandleState:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@FAMILY.compute(np.require, takes=ANYTHING)
def _require(a: Any, dtype: Any = None, requirements: Any = None) -> HandleState:
    np.require(np.empty(0), None, requirements)  # checks them
    flags = {flag[0].upper() for flag in requirements or ()}
    order = "F" if "F" in flags else "C" if "C" in flags else "K"
    if flags & {"O", "W"} and isinstance(a, HandleState) and _is_read_only(a):
        return array(a, dtype, order="C" if order == "K" else order)
    return array(a, dtype, copy=None, order=order)


def _is_read_only(handle: HandleState) -> bool:
    return not handle._as_path().writable


def _define_maker(function: Function) -> None:
    """For ``like=``. These read what may change or be used up, so they run at the call."""

    @FAMILY.compute(function, weight=math.inf)
    def make(*args: Any, **kwargs: Any) -> Any:
        made = function(*map(settled, args), **{name: settled(item) for name, item in kwargs.items()})
        return asarray(made) if type(made) is np.ndarray else made


for _maker in (np.fromfunction, np.fromiter, np.fromstring, np.fromfile, np.loadtxt, np.genfromtxt, np.tri):
    _define_maker(_maker)


@FAMILY.view(np.rollaxis)
def _rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    # The lengths of a stand-in tell where each axis goes.
    order = np.rollaxis(np.broadcast_to(0, range(a.ndim)), settled(axis), settled(start)).shape
    return transpose(a, order)


@FAMILY.view(np.ix_, weight=4, data_decide=True)
def _ix(*args: Any) -> tuple[HandleState, ...]:
    grids = []
    for position, indices in enumerate(args):
        [vector] = as_handles(indices if isinstance(indices, Array) or holds_arrays(indices) else np.ix_(indices)[0])
        if (shape := vector._type().shape) is not None and len(shape) != 1:
            raise ValueError("Cross index must be 1 dimensional")
        vector = nonzero(vector)[0] if vector.dtype == bool else vector
        grids.append(reshape(vector, [-1 if axis == position else 1 for axis in range(len(args))]))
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


@FAMILY.view(np.trim_zeros, weight=4, data_decide=True)
def _trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> HandleState:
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


@FAMILY.view(np.real_if_close, weight=4, data_decide=True)
def _real_if_close(a: Any, tol: Any = 100) -> HandleState:
    a = array(a, copy=None)
    if (dtype := a._type().dtype) is not None and dtype.kind != "c":
        return a  # type: ignore[no-any-return]
    return view(a, REAL_IF, values(call(IS_CLOSE_TO_REAL, a, tol=settled(tol))), keeps_scalar=False)
