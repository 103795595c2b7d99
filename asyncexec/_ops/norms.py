"""Norms, ranks and condition numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.array_spec import Shape, Spec
from .definitions import define, define_reduction, probed, size
from .factorizations import define_lapack, lapack_cost, square
from .inference import broadcast
from .reductions import reduced_shape
from .solvers import tolerance_shapes

_NEED_SINGULAR_VALUES = (2, -2, "nuc")


def _norm_shape(spec: Spec, *, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Shape:
    return reduced_shape(spec.shape, axis if axis is None or np.iterable(axis) else int(axis), keepdims)


def _norm_cost(spec: Spec, *, ord: Any = None, axis: Any = None, keepdims: bool = False) -> float:
    axes = range(len(spec.shape)) if axis is None else np.atleast_1d(axis)
    if len(axes) == 2 and ord in _NEED_SINGULAR_VALUES:
        matrix = spec._replace(shape=tuple(spec.shape[each] for each in axes))
        return float(lapack_cost(10)(matrix)) * size(spec) / max(1, size(matrix))
    return _vector_norm_cost(spec, ord=ord)


def _vector_norm_cost(spec: Spec, *, ord: Any = 2, **attrs: Any) -> float:
    return size(spec) * (3 if ord in (None, 0, 1, 2, -1, np.inf, -np.inf, "fro") else 16)


# Only the plainest norm calls BLAS, and that is bound by memory: it need not take turns with matrix products.
define_reduction(np.linalg.norm, _norm_shape, cost=_norm_cost)
define_reduction(np.linalg.vector_norm, _norm_shape, cost=_vector_norm_cost)
define(
    np.linalg.matrix_norm,
    probed(np.linalg.matrix_norm, lambda spec, **attrs: _norm_shape(spec, axis=(-2, -1), **attrs)),
    cost=lambda spec, **attrs: _norm_cost(spec, axis=(-2, -1), **attrs),
    drops_axes=True,
)


def _matrix_rank(array: Any, **attrs: Any) -> Any:
    rank = np.linalg.matrix_rank(array, **attrs)
    return np.intp(rank) if type(rank) is int else rank


def _rank_shape(spec: Spec, *, hermitian: bool = False, **tolerances: Any) -> Shape:
    if len(spec.shape) < 2:
        return ()
    return broadcast((square(spec) if hermitian else spec.shape)[:-2], *tolerance_shapes(tolerances))


def _cond_shape(spec: Spec, *, p: Any = None) -> Shape:
    return (spec.shape if p in (None, 2, -2) else square(spec))[:-2]


define_lapack(np.linalg.matrix_rank, _rank_shape, 10, optional=["tol", "rtol"], kernel=_matrix_rank, drops_axes=True)
define_lapack(np.linalg.cond, _cond_shape, 10, drops_axes=True)
