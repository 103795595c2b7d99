"""Copies, and conversions to another dtype."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.calls import call
from .._array.creation import asarray
from .._array.handle import Handle
from .._array.table import implements, method
from .._array.views import view, view_op
from .._base.array_spec import DType, Result, Spec
from .._base.op_def import Attrs, Blockwise, OpDef
from .._fusion.program import CAST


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


@method("astype")
def _astype_method(
    self: Handle, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Handle:
    if dtype is np.dtypes.StringDType:
        dtype = "T"
    attrs = {"dtype": np.dtype(dtype), "order": "K" if order == "K" else checked_order(order, "K")}
    if casting == "same_value":
        return asarray(self.resolve().astype(casting=casting, **attrs), device=self.device)
    if casting != "unsafe":
        np.empty(0, self.dtype).astype(dtype, casting=casting)
    array_type = self._type()
    if not copy and (array_type.dtype is None or array_type.dtype == attrs["dtype"]):
        if array_type.dtype is not None and order == "K":
            return self
        return view(self, AS_IS, (), attrs, aliases=_needs_no_copy)
    return call(ASTYPE_SCALAR if array_type.scalar else ASTYPE, self, **attrs)


@implements(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Handle:
    result = (x if isinstance(x, Handle) else x[...]).astype(dtype, copy=copy)
    return result if device is None else asarray(result, device=device)


@implements(np.copy)
def copy(a: Handle, order: Any = "K", subok: bool = False) -> Handle:
    return call(COPY, a, order=checked_order(order, "K"))


@method("copy")
def _copy_method(self: Handle, order: Any = "C") -> Handle:
    return call(COPY_SCALAR if self._type().scalar else COPY, self, order=checked_order(order, "C"))


def _reinterpret(array: Any, *, dtype: DType) -> Any:
    return array.view(dtype)


def _infer_reinterpret(spec: Spec, *, dtype: DType) -> Result:
    # Whether the last axis is contiguous, as another item size requires, only the data tell.
    result = np.empty((0, *spec.shape[-1:]) if spec.shape else (), spec.dtype).view(dtype)
    return (*spec.shape[:-1], *result.shape[1:]), result.dtype


REINTERPRET = view_op("view_as", _reinterpret, _infer_reinterpret, infer_partly=None)


@method("view")
def _view_method(self: Handle, dtype: Any = None, type: Any = None) -> Handle:
    if inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    if type not in (None, np.ndarray):
        raise TypeError(f"a handle cannot be viewed as a {type.__name__}: convert it with np.asarray first")
    return self[...] if dtype is None else view(self, REINTERPRET, (), {"dtype": np.dtype(dtype)})
