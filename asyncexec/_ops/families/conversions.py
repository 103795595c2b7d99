"""Copies, and conversions to another dtype or device."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._array.adoption import from_numpy
from ..._array.array import Array, holds_arrays, values
from ..._array.calls import call
from ..._array.state import HandleState, wrap
from ..._array.transfers import move
from ..._array.views import view, view_op
from ..._base.array_spec import DType, Result, Spec
from ..._base.device_spec import HOST, DeviceLike, DeviceSpec, as_device_spec
from ..._base.op_def import Attrs, Blockwise, OpDef
from ..._fusion.program import CAST
from ..._placement.scope import changed_scope, current_scope
from ..family import Family
from .indexing import getitem

FAMILY = Family()


def _astype(array: Any, *, dtype: DType, order: Any) -> Any:
    return array.astype(dtype, order=order)


def _infer_astype(spec: Spec, *, dtype: DType, order: Any) -> Result:
    if dtype.kind in "biufc" and (spec.dtype is None or spec.dtype.kind in "biufc"):
        return spec.shape, dtype
    # The unit of a date that is parsed from text, and the length of text made from StringDType, come from the data.
    open_ended = dtype.itemsize == 0 or (dtype.kind in "mM" and np.datetime_data(dtype)[0] == "generic")
    if spec.dtype is None or (open_ended and spec.dtype.kind in "UST" and dtype.kind in "mM"):
        return spec.shape, None if open_ended else dtype
    return spec.shape, np.empty(0, spec.dtype).astype(dtype).dtype


def _cast_blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    return None if result[1] is None or attrs["order"] not in ("K", "C") else Blockwise(CAST, result[1])


def _copy(array: Any, *, order: Any) -> Any:
    return array.copy(order=order) if array.ndim else array[...].copy()


def _same(spec: Spec, **attrs: Any) -> Result:
    return spec.shape, spec.dtype


ASTYPE = OpDef("astype", _astype, _infer_astype, None, _infer_astype, scalar_result=False, fusion=_cast_blockwise)
ASTYPE_SCALAR = OpDef("astype", _astype, _infer_astype, None, _infer_astype)
COPY = OpDef("copy", _copy, _same, None, _same, scalar_result=False, fusion=_cast_blockwise)
COPY_SCALAR = OpDef("copy", lambda array, order: array.copy(order=order), _same, None, _same)
# astype(copy=False) of an array whose dtype or layout is not known yet.
AS_IS = view_op(
    "astype", lambda array, **attrs: array.astype(copy=False, **attrs), _infer_astype, infer_partly=_infer_astype
)


def _needs_no_copy(array: Any, *, dtype: DType, order: Any) -> bool:
    flags = array.flags
    laid_out = {"C": flags.c_contiguous, "F": flags.f_contiguous, "A": flags.c_contiguous or flags.f_contiguous}
    return bool(array.dtype == dtype and laid_out.get(order, True))


def checked_order(order: Any, default: str) -> str:
    np.empty(0).copy(order)  # raises NumPy's error for a bad one
    return default if order is None else str(order).upper()


@FAMILY.compute(np.ndarray.astype, kernel=ASTYPE)
def cast(
    self: HandleState, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> HandleState:
    if dtype is np.dtypes.StringDType:
        dtype = "T"
    attrs = {"dtype": np.dtype(dtype), "order": "K" if order == "K" else checked_order(order, "K")}
    if casting == "same_value":
        return asarray(self._resolve().astype(casting=casting, **attrs), device=self.device)
    if casting != "unsafe":
        np.empty(0, self.dtype).astype(dtype, casting=casting)
    array_type = self._type()
    if not copy and (array_type.dtype is None or array_type.dtype == attrs["dtype"]):
        if array_type.dtype is not None and order == "K":
            return self
        return view(self, AS_IS, (), attrs, aliases=_needs_no_copy)
    return call(ASTYPE_SCALAR if array_type.scalar else ASTYPE, self, **attrs)


@FAMILY.compute(np.astype, aliases=lambda *args, copy=True, **options: not copy, kernel=ASTYPE)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> HandleState:
    result = cast(x if isinstance(x, HandleState) else getitem(x, ...), dtype, copy=copy)
    return result if device is None else asarray(result, device=device)


@FAMILY.compute(np.copy, kernel=COPY)
def copy(a: HandleState, order: Any = "K", subok: bool = False) -> HandleState:
    return call(COPY, a, order=checked_order(order, "K"))


@FAMILY.compute(np.ndarray.copy, kernel=COPY)
def copy_of(self: HandleState, order: Any = "C") -> HandleState:
    return call(COPY_SCALAR if self._type().scalar else COPY, self, order=checked_order(order, "C"))


def _reinterpret(array: Any, *, dtype: DType) -> Any:
    return array.view(dtype)


def _infer_reinterpret(spec: Spec, *, dtype: DType) -> Result:
    # Whether the last axis is contiguous, as another item size requires, only the data tell.
    result = np.empty((0, *spec.shape[-1:]) if spec.shape else (), spec.dtype).view(dtype)
    return (*spec.shape[:-1], *result.shape[1:]), result.dtype


REINTERPRET = view_op("view_as", _reinterpret, _infer_reinterpret, infer_partly=None)


@FAMILY.view(np.ndarray.view)
def _view_method(self: HandleState, dtype: Any = None, type: Any = None) -> HandleState:
    if inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    if type not in (None, np.ndarray):
        return np.asarray(self).view(self.dtype if dtype is None else dtype, type)  # type: ignore[no-any-return]
    return getitem(self, ...) if dtype is None else view(self, REINTERPRET, (), {"dtype": np.dtype(dtype)})


def asarray(obj: Any, *, dtype: Any = None, device: DeviceLike | None = None, copy: bool | None = None) -> HandleState:
    """As the public function."""
    request = current_scope().request if device is None else HOST.merge(as_device_spec(device))
    if isinstance(obj, Array):
        return _convert(obj if isinstance(obj, HandleState) else wrap(values(obj)[0]), dtype, request, copy)
    if copy is not False and holds_arrays(obj):
        return _convert(wrap(values(obj)[0]), dtype, request, None)
    return from_numpy(obj, dtype, request, copy is not False)


def _convert(handle: HandleState, dtype: Any, request: DeviceSpec | None, copy: bool | None) -> HandleState:
    known = handle._type().dtype
    casts = dtype is not None and (known is None or known != np.dtype(dtype))
    moves = request is not None and request.to_string() != handle.device.name
    if copy is False and (moves or (casts and handle.dtype != np.dtype(dtype))):
        raise ValueError("asarray cannot change a handle's dtype or device without a copy, and copy is False")
    result = handle
    if moves and request is not None:
        moved = move(source := handle._current(), request, "asarray")
        result = handle if moved is source else wrap(moved)
    if casts and dtype is not None and copy is not False:
        if request is None:
            return cast(result, dtype)
        with changed_scope(request=request):
            return cast(result, dtype)
    return copy_of(handle, "K") if copy and result is handle else result
