"""Functions of each element that are no ufuncs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._array.calls import call
from ..._array.state import HandleState
from ..._array.views import view, view_op
from ..._array.writes import Write
from ..._base.array_spec import Result, Shape, Spec
from ..._base.op_def import Attrs, Blockwise, OpDef
from ..._fusion.program import CLIP, ROUND
from ..definitions import NO_VALUE, Function, call_with_out, define, dtypes_alone, probed
from ..elementwise import check_integers, ufunc_op
from ..family import Family
from ..inference import broadcast, numpy_op
from ..outputs import call_or_write
from .in_place import write_checked
from .indexing import getitem

FAMILY = Family()

# The real and imaginary parts of an array, which are views of it.


def _infer_part(spec: Spec) -> Result:
    return spec.shape, None if spec.dtype is None else np.empty(0, spec.dtype).real.dtype


def _define_part(function: Function) -> None:
    name = function.__name__
    of_array = view_op(name, function, _infer_part, infer_partly=_infer_part)
    zeros = dataclasses.replace(of_array, is_view=False, cost=1)

    @FAMILY.view(function, weight=1 if function is np.imag else 0)
    def part(val: Any) -> HandleState:
        array_type = val._type()
        if array_type.scalar or array_type.dtype is None or array_type.dtype.kind == "c":
            return view(val, of_array)
        if function is np.imag:
            return view(call(zeros, val), _REAL, writable=False)
        return val if isinstance(val, HandleState) else getitem(val, ...)


_REAL = view_op("real", np.real, _infer_part)

_define_part(np.real)
_define_part(np.imag)


# Conjugates.


def _same_spec(spec: Spec) -> Any:
    return spec[:2]


CONJ_OR_SAME = view_op("conj", lambda array: array.conj(), _same_spec, infer_partly=_same_spec)


@FAMILY.compute(np.ndarray.conj)
def _conjugate(self: HandleState) -> Any:
    """A real array is its own conjugate, and no copy."""
    dtype = self._type().dtype
    if dtype is None:
        return view(self, CONJ_OR_SAME, aliases=lambda array: array.dtype.kind != "c")
    return self if dtype.kind in "biuf" else call(ufunc_op(np.conjugate), self)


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


@FAMILY.compute(np.clip, weight=2, fuses=True)
def clip(a: Any, a_min: Any = NO_VALUE, a_max: Any = NO_VALUE, out: Any = None, **options: Any) -> Any:
    if a_min is NO_VALUE and a_max is NO_VALUE:
        a_min, a_max = options.pop("min", None), options.pop("max", None)
    if a_min is NO_VALUE or a_max is NO_VALUE or options.keys() & {"min", "max", "where"}:
        return NotImplemented
    bounds = [bound for bound in (a_min, a_max) if bound is not None]
    return call_with_out(_clip_op(a_min is not None, a_max is not None), out, a, *bounds, **options)


def _round_blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    return Blockwise(ROUND, specs[0].dtype, tuple(attrs.values())) if set(attrs) <= {"decimals"} else None


define(FAMILY, np.round, probed(np.round), synonyms=[np.around], cost=3, fusion=_round_blockwise)


# Living with rounding and with values that are not finite.

ISCLOSE = numpy_op("isclose", np.isclose, lambda *shapes, equal_nan: broadcast(*shapes), cost=8)
NAN_TO_NUM = numpy_op("nan_to_num", np.nan_to_num, lambda shape, **attrs: shape, cost=8)
NAN_TO_NUM_IN_PLACE = Write("nan_to_num", lambda target, **attrs: np.nan_to_num(target, copy=False, **attrs))


@FAMILY.compute(np.isclose, kernel=ISCLOSE)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    return call_or_write(ISCLOSE, None, a, b, rtol, atol, equal_nan=equal_nan)


def _is_in_place(x: Any, copy: Any = True, *fills: Any, **named_fills: Any) -> bool:
    return not copy


@FAMILY.compute(np.nan_to_num, kernel=NAN_TO_NUM, aliases=_is_in_place, needs_plan=_is_in_place)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    attrs = {"nan": nan, "posinf": posinf, "neginf": neginf}
    if not all(fill is None or (np.isscalar(fill) and not isinstance(fill, HandleState)) for fill in attrs.values()):
        return NotImplemented
    if copy or (x._type().scalar and x._type().shape == ()):
        return call_or_write(NAN_TO_NUM, None, x, **attrs)
    if not isinstance(x, HandleState):
        return NotImplemented
    write_checked(NAN_TO_NUM_IN_PLACE, x, [], attrs)
    return getitem(x, ()) if x._type().shape == () else x
