"""Products of two arrays, other than matmul and einsum."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.calls import call
from .._array.table import implements
from .._base.array_spec import Shape, Spec
from .._base.op_def import OpDef
from .gufuncs import blas_gain
from .inference import broadcast, numpy_op
from .outputs import call_or_write


def _contraction(function: Callable[..., Any], right_axis: int) -> OpDef:
    """It sums over the last axis of its left operand, and over ``right_axis``, or the only axis, of its right one."""

    def shape(left: Shape, right: Shape) -> Shape:
        if not left or not right:
            return left + right
        axis = max(len(right) + right_axis, 0)
        if left[-1] != right[axis]:
            raise ValueError(
                f"shapes {left} and {right} not aligned: {left[-1]} (dim {len(left) - 1}) != {right[axis]} (dim {axis})"
            )
        return left[:-1] + right[:axis] + right[axis + 1 :]

    def cost(left: Spec, right: Spec) -> float:
        steps = math.prod(shape(left.shape, right.shape)) * math.prod(left.shape[-1:] if right.shape else ())
        gain = blas_gain((left, right)) if max(len(left.shape), len(right.shape)) <= 2 else 1 / 4
        return max(steps / gain, math.prod(left.shape), math.prod(right.shape))

    return numpy_op(function.__name__, function, shape, cost=cost, uses_blas=True, drops_axes=True)


def _vdot_shape(left: Shape, right: Shape) -> Shape:
    if math.prod(left) != math.prod(right):
        raise ValueError(f"vdot needs arrays of one size, but their shapes are {left} and {right}")
    return ()


def _kron_shape(left: Shape, right: Shape) -> Shape:
    extra = len(left) - len(right)
    return tuple(a * b for a, b in zip((1,) * -extra + left, (1,) * extra + right, strict=True))


DOT = _contraction(np.dot, -2)
INNER = _contraction(np.inner, -1)
VDOT = numpy_op("vdot", np.vdot, _vdot_shape, drops_axes=True)
OUTER = numpy_op("outer", np.outer, lambda left, right: (math.prod(left), math.prod(right)), scalar_result=False)
KRON = numpy_op("kron", np.kron, _kron_shape, cost=2)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    return call_or_write(DOT, out, a, b)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return call_or_write(OUTER, out, a, b)


implements(np.inner)(lambda a, b: call(INNER, a, b))
implements(np.vdot)(lambda a, b: call(VDOT, a, b))
implements(np.kron)(lambda a, b: call(KRON, a, b))


def _cross_shape(left: Shape, right: Shape, *, axisa: int, axisb: int, axisc: int) -> Shape | None:
    loops, lengths = [], set()
    for shape, axis in (left, axisa), (right, axisb):
        if not shape:
            raise ValueError("At least one array has zero dimension")
        axis = normalize_axis_index(axis, len(shape))
        loops.append(shape[:axis] + shape[axis + 1 :])
        lengths.add(shape[axis])
    if not lengths <= {2, 3}:
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    loop = broadcast(*loops)
    if 2 in lengths:
        return None  # deprecated, so NumPy's version decides
    axis = normalize_axis_index(axisc, len(loop) + 1)
    return (*loop[:axis], 3, *loop[axis:])


def _cross_probe(left: Any, right: Any, **attrs: Any) -> Any:
    return np.cross(np.resize(left, 3), np.resize(right, 3))


CROSS = numpy_op("cross", np.cross, _cross_shape, probe=_cross_probe, cost=8, scalar_result=False)


@implements(np.cross)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    return call_or_write(CROSS, None, a, b, axisa=axisa, axisb=axisb, axisc=axisc)
