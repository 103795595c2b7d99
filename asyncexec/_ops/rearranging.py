"""Moving, repeating and masking out elements, with no arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.handle import Handle
from .._array.keys import snapshot_attribute
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Result, Shape, Spec, as_shape
from .._base.op_def import OpDef
from .definitions import call_with_out, define, dtypes_alone, probed, settled, size
from .inference import miniature, viewed


def _stack(*arrays: Any, **attrs: Any) -> Any:
    return np.stack(arrays, **attrs)


def _stacked_shape(*specs: Spec, axis: int, **attrs: Any) -> Shape:
    shape = specs[0].shape
    if any(spec.shape != shape for spec in specs):
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(shape) + 1)
    return (*shape[:axis], len(specs), *shape[axis:])


_infer_stack = probed(_stack, _stacked_shape)
STACK = OpDef("stack", _stack, _infer_stack, None, dtypes_alone(_infer_stack), by_value=True)


@implements(np.stack)
def stack(
    arrays: Iterable[Any], axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    attrs = {} if dtype is None and casting == "same_kind" else {"dtype": dtype, "casting": casting}
    if not (arrays := list(arrays)):
        raise ValueError("need at least one array to stack")
    return call_with_out(STACK, out, *arrays, axis=settled(axis), **attrs)


@implements(np.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Handle, ...]:
    if not x.shape:
        raise ValueError("Input array must be at least 1-d.")
    axis = normalize_axis_index(axis, len(x.shape))
    return tuple(x[(slice(None),) * axis + (position,)] for position in range(x.shape[axis]))


FLIP = view_op("flip", np.flip, viewed(np.flip))


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    if m._type().shape == ():
        np.flip(np.empty(()), axis)
        return m[()]  # a scalar, so no view
    return view(m, FLIP, (), {"axis": snapshot_attribute(settled(axis))})


def _define_flip(function: Any, axis: int) -> None:
    @implements(function)
    def flip_along(m: Any) -> Any:
        if (shape := m._type().shape) is not None and len(shape) <= axis:
            raise ValueError(f"Input must be >= {axis + 1}-d.")
        return flip(m, axis)


_define_flip(np.flipud, 0)
_define_flip(np.fliplr, 1)


def _infer_roll(spec: Spec, *, shift: Any, axis: Any = None) -> Result:
    np.roll(miniature(spec), np.ones(shift.shape, shift.dtype) if type(shift) is Spec else shift, axis)
    return spec.shape, spec.dtype


define(np.roll, _infer_roll, if_deferred=["shift"], cost=2, scalar_result=False)


def _infer_repeat(spec: Spec, *, repeats: Any, axis: int | None = None) -> Result:
    deferred = type(repeats) is Spec
    one: Any = miniature(repeats._replace(shape=(1,) * len(repeats.shape))) if deferred else 1
    np.repeat(np.zeros((1,) * len(spec.shape)), one[()] if deferred and repeats.scalar else one, axis)
    shape = (size(spec),) if axis is None else spec.shape or (1,)
    axis = normalize_axis_index(axis or 0, len(shape))
    counts = repeats.shape if deferred else np.shape(repeats)
    if counts not in ((), (1,), (shape[axis],)):
        raise ValueError(f"operands could not be broadcast together with shape ({shape[axis]},) {counts}")
    if deferred:
        return None, spec.dtype
    # With no rows, NumPy checks and adds up the counts, and has nothing to copy.
    length = np.repeat(np.empty((0, shape[axis]), bool), repeats, 1).shape[1]
    return (*shape[:axis], length, *shape[axis + 1 :]), spec.dtype


def _repeat_cost(spec: Spec, **attrs: Any) -> float:
    shape = _infer_repeat(spec, **attrs)[0]
    return math.inf if shape is None else 4 * max(size(spec), math.prod(shape))


define(
    np.repeat,
    _infer_repeat,
    if_deferred=["repeats"],
    cost=_repeat_cost,
    infer_partly=lambda spec, *repeats, **attrs: (None, spec.dtype),
)


def _infer_tile(spec: Spec, *, reps: Any) -> Result:
    counts = as_shape(reps)
    rank = max(len(counts), len(spec.shape))
    padded = ((1,) * (rank - len(lengths)) + lengths for lengths in (spec.shape, counts))
    return tuple(length * count for length, count in zip(*padded, strict=True)), spec.dtype


define(np.tile, _infer_tile, cost=2, scalar_result=False)


def _triangle_shape(spec: Spec, **attrs: Any) -> Shape:
    return spec.shape * 2 if len(spec.shape) == 1 else spec.shape


define(np.tril, probed(np.tril, _triangle_shape), cost=4)
define(np.triu, probed(np.triu, _triangle_shape), cost=4)
