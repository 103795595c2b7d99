"""Matrix factorizations, eigenvalues and determinants."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._array.table import implements
from .._base.array_spec import Shape, Spec
from .._base.op_def import BLAS_GAIN
from .definitions import Function, define, probed, size

# What LAPACK spends on each element of a small matrix, apart from the cubic part, in elementwise additions.
_OVERHEAD = 16


def square(spec: Spec, **attrs: Any) -> Shape:
    if spec.shape[-1] != spec.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return spec.shape


def lapack_cost(weight: float) -> Function:
    """The cost of a routine that takes as long as ``weight`` matrix products."""

    def cost(spec: Spec, *others: Spec, **attrs: Any) -> float:
        elements = sum(map(size, (spec, *others)))
        return weight * elements * (_OVERHEAD + min(spec.shape[-2:], default=1) / BLAS_GAIN)

    return cost


def define_lapack(function: Function, shape: Function, cost: float | Function, **options: Any) -> Function:
    """``cost`` is a function, or a weight for ``lapack_cost``."""
    options["cost"] = cost if callable(cost) else lapack_cost(cost)
    return define(function, probed(options.get("kernel", function), shape), uses_blas=True, **options)


def _eigenvalues_shape(spec: Spec, **attrs: Any) -> Shape:
    return square(spec)[:-1]


def _eigen_shapes(spec: Spec, **attrs: Any) -> list[Shape]:
    return [square(spec)[:-1], spec.shape]


define_lapack(np.linalg.cholesky, square, 1)
define_lapack(np.linalg.det, lambda spec: square(spec)[:-2], 1, drops_axes=True)
define_lapack(
    np.linalg.slogdet, lambda spec: [square(spec)[:-2]] * 2, 1, outputs=2, named_results=True, drops_axes=True
)
define_lapack(np.linalg.eigvalsh, _eigenvalues_shape, 6)
define_lapack(np.linalg.eigh, _eigen_shapes, 12, outputs=2, named_results=True)


def _unless_real(shape: Shape, dtype: Any) -> Any:
    # For a real matrix NumPy gives real results if every eigenvalue is real, and else complex ones.
    return shape, dtype if dtype.kind == "c" else None


_infer_eig = probed(np.linalg.eig, _eigen_shapes)
_infer_eigvals = probed(np.linalg.eigvals, _eigenvalues_shape)
define(
    np.linalg.eig,
    lambda spec: [_unless_real(*result) for result in _infer_eig(spec)],
    outputs=2,
    named_results=True,
    cost=lapack_cost(50),
    uses_blas=True,
)
define(np.linalg.eigvals, lambda spec: _unless_real(*_infer_eigvals(spec)), cost=lapack_cost(30), uses_blas=True)


def _qr_shapes(spec: Spec, *, mode: str) -> Any:
    *batch, rows, columns = spec.shape
    inner = rows if mode == "complete" else min(rows, columns)
    if mode == "raw":
        return [(*batch, columns, rows), (*batch, inner)]
    return (*batch, inner, columns) if mode == "r" else [(*batch, rows, inner), (*batch, inner, columns)]


def _with_full_factors(weight: float, is_full: Function) -> Function:
    """A full orthogonal factor of a thin matrix is far larger than the matrix."""
    reduced = lapack_cost(weight)

    def cost(spec: Spec, **attrs: Any) -> float:
        factor = math.prod(spec.shape[:-2]) * max(spec.shape[-2:]) ** 2 if is_full(**attrs) else 0
        return float(reduced(spec) + factor * (1 + min(spec.shape[-2:]) / BLAS_GAIN))

    return cost


_qr = define_lapack(
    np.linalg.qr,
    _qr_shapes,
    _with_full_factors(4, lambda mode: mode == "complete"),
    outputs=lambda a, mode: None if mode == "r" else 2,
    named_results=True,
)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode in ("f", "full", "e", "economic"):  # deprecated: NumPy itself warns
        return NotImplemented
    return tuple(_qr(a, mode)) if mode == "raw" else _qr(a, mode)


def _svd_shapes(spec: Spec, *, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    *batch, rows, columns = square(spec) if hermitian else spec.shape
    rank = min(rows, columns)
    if not compute_uv:
        return (*batch, rank)
    left, right = (rows, columns) if full_matrices else (rank, rank)
    return [(*batch, rows, left), (*batch, rank), (*batch, right, columns)]


define_lapack(
    np.linalg.svd,
    _svd_shapes,
    _with_full_factors(20, lambda full_matrices=True, compute_uv=True, **attrs: full_matrices and compute_uv),
    outputs=lambda a, compute_uv=True, **attrs: 3 if compute_uv else None,
    named_results=True,
)
define_lapack(np.linalg.svdvals, lambda spec: _svd_shapes(spec, compute_uv=False), 10)
