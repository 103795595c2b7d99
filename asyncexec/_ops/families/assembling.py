"""New arrays made of the elements of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._array.array import Array
from ..._array.calls import call
from ..._array.keys import snapshot_attribute
from ..._array.op import LINEAR, SEQUENCE, SQUARE
from ..._array.state import HandleState
from ..._array.views import view, view_op
from ..._base.array_spec import Result, Shape, Spec, as_shape
from ..._base.op_def import OpDef
from ..._fusion import shortcuts
from ..definitions import call_with_out, define, dtypes_alone, probed, settled, size
from ..family import Family
from ..inference import miniature, numpy_op, viewed
from ..outputs import call_or_write
from .indexing import getitem

FAMILY = Family()

# Joining several arrays into one.


def _concatenate(*arrays: Any, **attrs: Any) -> Any:
    return np.concatenate(arrays, **attrs)


def _probe(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Joins one element of each, so that only ``_joined_shape`` complains of lengths."""

    def probe(*arrays: Any, **attrs: Any) -> Any:
        return kernel(*(np.zeros((1,) * x.ndim, x.dtype) if type(x) is np.ndarray else x for x in arrays), **attrs)

    return probe


def _joined_shape(shapes: Sequence[Shape], axis: int | None) -> Shape:
    if axis is None:
        return (sum(map(math.prod, shapes)),)
    axis = normalize_axis_index(axis, len(shapes[0]))
    before, after = shapes[0][:axis], shapes[0][axis + 1 :]
    for position, shape in enumerate(shapes):
        if (shape[:axis], shape[axis + 1 :]) != (before, after):
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match exactly, "
                f"but the array at index 0 has shape {shapes[0]} and the array at index {position} has shape {shape}"
            )
    return (*before, sum(shape[axis] for shape in shapes), *after)


CONCATENATE = numpy_op(
    "concatenate", _concatenate, lambda *shapes, axis, **_: _joined_shape(shapes, axis), probe=_probe(_concatenate)
)
APPEND = numpy_op("append", np.append, lambda *shapes, axis: _joined_shape(shapes, axis), probe=_probe(np.append))


@FAMILY.compute(np.concatenate, takes=SEQUENCE, kernel=CONCATENATE)
def concatenate(
    arrays: Iterable[Any], /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    attrs = {"casting": casting} if dtype is None else {"casting": casting, "dtype": np.dtype(dtype)}
    return call_or_write(CONCATENATE, out, *arrays, axis=axis, **attrs)


@FAMILY.compute(np.append, kernel=APPEND)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return call_or_write(APPEND, None, arr, values, axis=axis)


def _define_stack(function: Callable[..., Any], widen: Callable[[Shape], Shape], axis: int) -> None:
    """``function`` gives each array the shape ``widen(shape)``, and joins them on ``axis``, or on their only one."""

    def kernel(*arrays: Any, **attrs: Any) -> Any:
        return function(arrays, **attrs)

    def shape(*shapes: Shape, **attrs: Any) -> Shape:
        widened = list(map(widen, shapes))
        return _joined_shape(widened, min(axis, len(widened[0]) - 1))

    op = numpy_op(function.__name__, kernel, shape, probe=_probe(kernel), scalar_result=False)
    FAMILY.compute(function, kernel=op, takes=SEQUENCE)(lambda tup, **options: call(op, *tup, **options))


def _three_axes(shape: Shape) -> Shape:
    return shape if len(shape) > 2 else (*(1, 1, *shape)[-2:], 1)


_define_stack(np.hstack, lambda shape: shape or (1,), 1)
_define_stack(np.vstack, lambda shape: shape if len(shape) > 1 else (1, math.prod(shape)), 0)
_define_stack(np.column_stack, lambda shape: shape if len(shape) > 1 else (math.prod(shape), 1), 1)
_define_stack(np.dstack, _three_axes, 2)


# ``np.pad``.


def _pad_probe(array: Any, *, pad_width: Any, **attrs: Any) -> Any:
    return np.pad(array, np.minimum(pad_width, 1), **attrs)


def _shape(shape: Shape, *, pad_width: Any, **attrs: Any) -> Shape:
    widths = np.broadcast_to(pad_width, (len(shape), 2)).tolist() if shape else ()
    return tuple(length + before + after for length, (before, after) in zip(shape, widths, strict=True))


PAD = numpy_op("pad", np.pad, _shape, probe=_pad_probe, cost=2, scalar_result=False)


@FAMILY.compute(np.pad, kernel=PAD, growth=SQUARE, sized="pad_width")
def pad(array: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if callable(mode) or isinstance(pad_width, dict):
        return NotImplemented
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    return call_or_write(PAD, None, array, pad_width=widths.tolist(), mode=mode, **options)


# Moving, repeating and masking out elements, with no arithmetic.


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


@FAMILY.compute(np.stack, takes=SEQUENCE, kernel=STACK)
def stack(
    arrays: Iterable[Any], axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    attrs = {} if dtype is None and casting == "same_kind" else {"dtype": dtype, "casting": casting}
    if not (arrays := list(arrays)):
        raise ValueError("need at least one array to stack")
    return call_with_out(STACK, out, *arrays, axis=settled(axis), **attrs)


@FAMILY.view(np.unstack, weight=16)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[HandleState, ...]:
    if not x.shape:
        raise ValueError("Input array must be at least 1-d.")
    axis = normalize_axis_index(axis, len(x.shape))
    return tuple(getitem(x, (slice(None),) * axis + (position,)) for position in range(x.shape[axis]))


FLIP = view_op("flip", np.flip, viewed(np.flip))


@FAMILY.view(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    if m._type().shape == ():
        np.flip(np.empty(()), axis)
        return getitem(m, ())  # a scalar, so no view
    return view(m, FLIP, (), {"axis": snapshot_attribute(settled(axis))})


def _define_flip(function: Any, axis: int) -> None:
    @FAMILY.view(function)
    def flip_along(m: Any) -> Any:
        if (shape := m._type().shape) is not None and len(shape) <= axis:
            raise ValueError(f"Input must be >= {axis + 1}-d.")
        return flip(m, axis)


_define_flip(np.flipud, 0)
_define_flip(np.fliplr, 1)


def _infer_roll(spec: Spec, *, shift: Any, axis: Any = None) -> Result:
    np.roll(miniature(spec), np.ones(shift.shape, shift.dtype) if type(shift) is Spec else shift, axis)
    return spec.shape, spec.dtype


define(
    FAMILY,
    np.roll,
    _infer_roll,
    kernel=shortcuts.roll,
    run=shortcuts.roll,
    if_deferred=["shift"],
    cost=2,
    scalar_result=False,
)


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
    FAMILY,
    np.repeat,
    _infer_repeat,
    if_deferred=["repeats"],
    cost=_repeat_cost,
    raises=lambda spec, *repeats, **attrs: (ValueError,) if repeats else (),
    infer_partly=lambda spec, *repeats, **attrs: (None, spec.dtype),
    growth=LINEAR,
    sized="repeats",
    data_decide=True,
)


def _infer_tile(spec: Spec, *, reps: Any) -> Result:
    counts = as_shape(reps)
    rank = max(len(counts), len(spec.shape))
    padded = ((1,) * (rank - len(lengths)) + lengths for lengths in (spec.shape, counts))
    return tuple(length * count for length, count in zip(*padded, strict=True)), spec.dtype


define(FAMILY, np.tile, _infer_tile, cost=2, scalar_result=False, sized="reps")


def _triangle_shape(spec: Spec, **attrs: Any) -> Shape:
    return spec.shape * 2 if len(spec.shape) == 1 else spec.shape


define(FAMILY, np.tril, probed(np.tril, _triangle_shape), cost=4, growth=SQUARE, weight=1)
define(FAMILY, np.triu, probed(np.triu, _triangle_shape), cost=4, growth=SQUARE, weight=1)
