"""Products and diagonals: ``tensordot``, and those of ``numpy.linalg``."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.handle import Handle
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Shape, Spec
from .._base.op_def import BLAS_GAIN, OpDef
from .definitions import call_with_out, define, dtypes_alone, probed, size
from .inference import broadcast, viewed


def product_cost(multiplications: float, *specs: Spec) -> float:
    gain = BLAS_GAIN if all(spec.dtype.char in "fdFD" for spec in specs) else 1 / 4
    return max(multiplications / gain, *map(size, specs))


def _tensordot_shape(left: Spec, right: Spec, *, axes: Any = 2) -> Shape:
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    summed, kept = [], []
    for spec, side in zip((left, right), pair, strict=True):
        own = [normalize_axis_index(axis, len(spec.shape)) for axis in (side if np.iterable(side) else [side])]
        summed.append([spec.shape[axis] for axis in own])
        kept += [length for axis, length in enumerate(spec.shape) if axis not in own]
    if summed[0] != summed[1]:
        raise ValueError(f"shape-mismatch for sum: {left.shape} and {right.shape} over the axes {axes}")
    return tuple(kept)


def _tensordot_cost(left: Spec, right: Spec, **attrs: Any) -> float:
    results = math.prod(_tensordot_shape(left, right, **attrs))
    return max(results, product_cost(math.sqrt(size(left) * size(right) * results), left, right))


_infer_tensordot = probed(np.tensordot, _tensordot_shape)
implements(np.linalg.tensordot)(
    define(np.tensordot, _infer_tensordot, arrays=2, cost=_tensordot_cost, uses_blas=True, scalar_result=False)
)

implements(np.linalg.matmul)(np.matmul)
implements(np.linalg.vecdot)(np.vecdot)
implements(np.linalg.matrix_transpose)(np.matrix_transpose)

define(np.linalg.outer, probed(np.linalg.outer, lambda left, right: left.shape + right.shape), arrays=2)


def _cross_shape(left: Spec, right: Spec, *, axis: int = -1) -> Shape:
    if left.shape[axis] != 3 or right.shape[axis] != 3:
        raise ValueError(f"cross takes vectors of length 3, not {left.shape[axis]} and {right.shape[axis]}")
    loop = broadcast(*(tuple(map(int, np.delete(spec.shape, axis))) for spec in (left, right)))
    axis = normalize_axis_index(axis, len(loop) + 1)
    return (*loop[:axis], 3, *loop[axis:])


def _cross_of_miniatures(left: Any, right: Any, *, axis: int = -1) -> Any:
    vectors = (np.ones((3,) * np.ndim(side), np.asarray(side).dtype) for side in (left, right))
    return np.linalg.cross(*vectors, axis=axis)


define(np.linalg.cross, probed(_cross_of_miniatures, _cross_shape), arrays=2, cost=8)
define(np.linalg.trace, probed(np.linalg.trace, lambda spec, **attrs: spec.shape[:-2]), drops_axes=True)

DIAGONAL = view_op("linalg.diagonal", np.linalg.diagonal, viewed(np.linalg.diagonal))


@implements(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> Handle:
    return view(x, DIAGONAL, (), {"offset": operator.index(offset)}, writable=False)


def _multi_dot(*arrays: Any, **attrs: Any) -> Any:
    return np.linalg.multi_dot(arrays, **attrs)


def _chain_shape(*specs: Spec) -> Shape:
    shapes = [spec.shape for spec in specs]
    for left, right in itertools.pairwise(shapes):
        if left[-1] != right[0]:
            raise ValueError(f"shapes {left} and {right} not aligned")
    return shapes[0][:-1] + shapes[-1][1:]


def _chain_cost(*specs: Spec) -> float:
    longest = max(max(spec.shape, default=1) for spec in specs)
    return product_cost(longest * sum(map(size, specs)), *specs)


_infer_chain = probed(_multi_dot, _chain_shape)
MULTI_DOT = OpDef(
    "linalg.multi_dot",
    _multi_dot,
    _infer_chain,
    None,
    dtypes_alone(_infer_chain),
    cost=_chain_cost,
    uses_blas=True,
    drops_axes=True,
)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    arrays = list(arrays)
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1], out=out)
    return call_with_out(MULTI_DOT, out, *arrays)
