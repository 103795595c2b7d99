"""Joining several arrays into one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.calls import call
from .._array.handle import Handle
from .._array.table import implements
from .._base.array_spec import Result, Shape, Spec
from .._base.op_def import OpDef
from .inference import numpy_op
from .outputs import call_or_write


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


def _infer_nested(*specs: Spec) -> Result:
    if len({spec.shape for spec in specs}) > 1:
        shapes = ", ".join(str(spec.shape) for spec in specs)
        raise ValueError(f"the input is ragged: its entries have the shapes {shapes}, so it is no array")
    return (len(specs), *specs[0].shape), np.array([np.zeros((), spec.dtype) for spec in specs]).dtype


def _nest(*entries: Any) -> Any:
    if all(isinstance(entry, np.ndarray | np.generic | int | float | complex | str | bytes) for entry in entries):
        return np.array(entries)
    return np.stack(entries)  # arrays of another library, which np.array would refuse


CONCATENATE = numpy_op(
    "concatenate", _concatenate, lambda *shapes, axis, **_: _joined_shape(shapes, axis), probe=_probe(_concatenate)
)
NEST = OpDef("array", _nest, _infer_nested, scalar_result=False)
APPEND = numpy_op("append", np.append, lambda *shapes, axis: _joined_shape(shapes, axis), probe=_probe(np.append))


@implements(np.concatenate)
def concatenate(
    arrays: Iterable[Any], /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    attrs = {"casting": casting} if dtype is None else {"casting": casting, "dtype": np.dtype(dtype)}
    return call_or_write(CONCATENATE, out, *arrays, axis=axis, **attrs)


@implements(np.append)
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
    implements(function)(lambda tup, **options: call(op, *tup, **options))


def _three_axes(shape: Shape) -> Shape:
    return shape if len(shape) > 2 else (*(1, 1, *shape)[-2:], 1)


_define_stack(np.hstack, lambda shape: shape or (1,), 1)
_define_stack(np.vstack, lambda shape: shape if len(shape) > 1 else (1, math.prod(shape)), 0)
_define_stack(np.column_stack, lambda shape: shape if len(shape) > 1 else (math.prod(shape), 1), 1)
_define_stack(np.dstack, _three_axes, 2)


def nested(items: Any) -> Handle:
    """A list that holds handles, as one handle."""
    return call(NEST, *items)
