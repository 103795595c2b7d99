"""Functions of each element that are no ufuncs."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.array_spec import DType, Result, Shape, Spec
from ..._base.op_def import Attrs, Blockwise, OpDef
from ..._fusion.program import CAST, CLIP, ROUND
from ..._handle.calls import call
from ..._handle.creation import asarray
from ..._handle.handle import Handle
from ..._handle.views import view, view_op
from ..._handle.writes import Write
from ..definitions import NO_VALUE, Function, call_with_out, define, dtypes_alone, probed
from ..elementwise import check_integers
from ..family import Family
from ..inference import broadcast, numpy_op
from ..outputs import call_or_write
from .in_place import write_checked

FAMILY = Family()

# Copies, and conversions to another dtype.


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


@FAMILY.method("astype")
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


@FAMILY.implements(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Handle:
    result = (x if isinstance(x, Handle) else x[...]).astype(dtype, copy=copy)
    return result if device is None else asarray(result, device=device)


@FAMILY.implements(np.copy)
def copy(a: Handle, order: Any = "K", subok: bool = False) -> Handle:
    return call(COPY, a, order=checked_order(order, "K"))


@FAMILY.method("copy")
def _copy_method(self: Handle, order: Any = "C") -> Handle:
    return call(COPY_SCALAR if self._type().scalar else COPY, self, order=checked_order(order, "C"))


def _reinterpret(array: Any, *, dtype: DType) -> Any:
    return array.view(dtype)


def _infer_reinterpret(spec: Spec, *, dtype: DType) -> Result:
    # Whether the last axis is contiguous, as another item size requires, only the data tell.
    result = np.empty((0, *spec.shape[-1:]) if spec.shape else (), spec.dtype).view(dtype)
    return (*spec.shape[:-1], *result.shape[1:]), result.dtype


REINTERPRET = view_op("view_as", _reinterpret, _infer_reinterpret, infer_partly=None)


@FAMILY.method("view")
def _view_method(self: Handle, dtype: Any = None, type: Any = None) -> Handle:
    if inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    if type not in (None, np.ndarray):
        raise TypeError(f"a handle cannot be viewed as a {type.__name__}: convert it with np.asarray first")
    return self[...] if dtype is None else view(self, REINTERPRET, (), {"dtype": np.dtype(dtype)})


# The real and imaginary parts of an array, which are views of it.


def _infer_part(spec: Spec) -> Result:
    return spec.shape, None if spec.dtype is None else np.empty(0, spec.dtype).real.dtype


def _define_part(function: Function) -> None:
    name = function.__name__
    of_array = view_op(name, function, _infer_part, infer_partly=_infer_part)
    zeros = dataclasses.replace(of_array, is_view=False, cost=1)

    @FAMILY.implements(function)
    def part(val: Any) -> Handle:
        array_type = val._type()
        if array_type.scalar or array_type.dtype is None or array_type.dtype.kind == "c":
            return view(val, of_array)
        if function is np.imag:
            return view(call(zeros, val), _REAL, writable=False)
        return val if isinstance(val, Handle) else val[...]


_REAL = view_op("real", np.real, _infer_part)

_define_part(np.real)
_define_part(np.imag)


# Conjugates.


def _same_spec(spec: Spec) -> Any:
    return spec[:2]


CONJ_OR_SAME = view_op("conj", lambda array: array.conj(), _same_spec, infer_partly=_same_spec)


@FAMILY.method("conj")
def _conjugate(self: Handle) -> Any:
    """A real array is its own conjugate, and no copy."""
    dtype = self._type().dtype
    if dtype is None:
        return view(self, CONJ_OR_SAME, aliases=lambda array: array.dtype.kind != "c")
    return self if dtype.kind in "biuf" else np.conjugate(self)


# ``clip`` and ``round``: elementwise, but no ufuncs.


def _clipped_shape(*specs: Spec, **attrs: Any) -> Shape:
    return broadcast(*(spec.shape for spec in specs))


@functools.cache
def _clip_op(lower: bool, upper: bool) -> OpDef:
    def kernel(array: Any, *bounds: Any, **attrs: Any) -> Any:
        return np.clip(array, bounds[0] if lower else None, bounds[-1] if upper else None, **attrs)

    def blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
        # NumPy has another loop for scalar bounds, and a block can make a broadcast bound look like one.
        if attrs or result[1] is None or any(spec.shape for spec in specs[1:]):
            return None
        return Blockwise(CLIP, result[1], (lower, upper))

    infer = probed(kernel, _clipped_shape)
    check = functools.partial(check_integers, kernel)
    return OpDef("clip", kernel, infer, None, dtypes_alone(infer), check, cost=2, fusion=blockwise)


@FAMILY.implements(np.clip)
def clip(a: Any, a_min: Any = NO_VALUE, a_max: Any = NO_VALUE, out: Any = None, **options: Any) -> Any:
    if a_min is NO_VALUE and a_max is NO_VALUE:
        a_min, a_max = options.pop("min", None), options.pop("max", None)
    if a_min is NO_VALUE or a_max is NO_VALUE or options.keys() & {"min", "max", "where"}:
        return NotImplemented
    bounds = [bound for bound in (a_min, a_max) if bound is not None]
    return call_with_out(_clip_op(a_min is not None, a_max is not None), out, a, *bounds, **options)


def _round_blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    return Blockwise(ROUND, specs[0].dtype, tuple(attrs.values())) if set(attrs) <= {"decimals"} else None


FAMILY.implements(np.around)(define(FAMILY, np.round, probed(np.round), cost=3, fusion=_round_blockwise))


# Living with rounding and with values that are not finite.

ISCLOSE = numpy_op("isclose", np.isclose, lambda *shapes, equal_nan: broadcast(*shapes), cost=8)
NAN_TO_NUM = numpy_op("nan_to_num", np.nan_to_num, lambda shape, **attrs: shape, cost=8)
NAN_TO_NUM_IN_PLACE = Write("nan_to_num", lambda target, **attrs: np.nan_to_num(target, copy=False, **attrs))


@FAMILY.implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    return call_or_write(ISCLOSE, None, a, b, rtol, atol, equal_nan=equal_nan)


@FAMILY.implements(np.nan_to_num)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    attrs = {"nan": nan, "posinf": posinf, "neginf": neginf}
    if not all(fill is None or np.isscalar(fill) for fill in attrs.values()):
        return NotImplemented
    if copy or (x._type().scalar and x._type().shape == ()):
        return call_or_write(NAN_TO_NUM, None, x, **attrs)
    if not isinstance(x, Handle):
        return NotImplemented
    write_checked(NAN_TO_NUM_IN_PLACE, x, [], attrs)
    return x[()] if x._type().shape == () else x
