"""New arrays that hold one value. They are made by workers, so a loop of them meets the executor's limits."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from typing import Any

import numpy as np

from .._array.calls import call
from .._array.handle import Handle
from .._array.table import implements
from .._base.array_spec import DType, Result, Shape, Spec, as_shape
from .._base.device_spec import HOST
from .._base.op_def import OpDef
from .._placement.policy import DevicePolicy
from .._placement.scope import changed_scope, current_scope
from .definitions import Function, is_deferred, settled
from .inference import miniature, phantom


def named_device(device: Any) -> Any:
    """A ``device`` argument may also be NumPy's own name for the host."""
    return HOST if type(device) is str and device == "cpu" else device


def on_device(device: Any) -> contextlib.AbstractContextManager[None]:
    if device is None:
        return contextlib.nullcontext()
    return changed_scope(request=HOST.merge(named_device(device)))


def create(op: OpDef, device: Any, /, *objects: Any, **attrs: Any) -> Handle:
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
    @implements(function)
    def fill(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Handle:
        return create(_FILL[function], device, shape=as_shape(settled(shape)), dtype=_dtype(dtype), order=order)


def _is_array(fill_value: Any) -> bool:
    return is_deferred(fill_value) or np.ndim(fill_value) > 0


def _check_fill(fill: Spec, shape: Shape) -> None:
    extra = max(0, len(fill.shape) - len(shape))
    if fill.shape[:extra] != (1,) * extra:
        raise ValueError(f"could not broadcast input array from shape {fill.shape} into shape {shape}")
    np.broadcast_to(phantom(Spec(fill.shape[extra:], np.dtype(bool))), shape)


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


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Handle:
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

    def like(prototype: Any, dtype: Any, order: Any, shape: Any, device: Any, **fill: Any) -> Handle:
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

    @implements(function)
    def plain_like(
        a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
    ) -> Any:
        return like(a, dtype, order, shape, device)


for _plain, _like in ((np.empty, np.empty_like), (np.zeros, np.zeros_like), (np.ones, np.ones_like)):
    _define_filling(_plain)
    _define_plain_like(_like, _plain)

_full_like = _define_like(np.full_like, np.full)


@implements(np.full_like)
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
