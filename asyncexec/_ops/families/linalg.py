"""The routines of ``numpy.linalg`` that call LAPACK, and norms."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ..._array.op import LINEAR
from ..._array.views import view, view_op
from ..._base.array_spec import Shape, Spec
from ..._base.op_def import Errors
from ..._base.thresholds import BLAS_GAIN
from ..definitions import Function, define, define_reduction, probed, size
from ..family import Family
from ..inference import broadcast
from .reductions import reduced_shape

FAMILY = Family()

# Matrix factorizations, eigenvalues and determinants.

# What LAPACK spends on each element of a small matrix, apart from the cubic part, in elementwise additions.
_OVERHEAD = 16
# A matrix is singular or not positive definite, or an iteration does not converge, as on a NaN.
_FAILS = (np.linalg.LinAlgError,)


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


def define_lapack(function: Function, shape: Function, cost: float | Function, **options: Any) -> None:
    """``cost`` is a function, or a weight for ``lapack_cost``."""
    options["cost"] = cost if callable(cost) else lapack_cost(cost)
    options.setdefault("raises", _FAILS)
    define(FAMILY, function, probed(options.get("kernel", function), shape), uses_blas=True, **options)


def _eigenvalues_shape(spec: Spec, **attrs: Any) -> Shape:
    return square(spec)[:-1]


def _eigen_shapes(spec: Spec, **attrs: Any) -> list[Shape]:
    return [square(spec)[:-1], spec.shape]


define_lapack(np.linalg.cholesky, square, 1)
define_lapack(np.linalg.det, lambda spec: square(spec)[:-2], 1, drops_axes=True, raises=())
define_lapack(
    np.linalg.slogdet,
    lambda spec: [square(spec)[:-2]] * 2,
    1,
    outputs=2,
    named_results=True,
    drops_axes=True,
    raises=(),
)
define_lapack(np.linalg.eigvalsh, _eigenvalues_shape, 6)
define_lapack(np.linalg.eigh, _eigen_shapes, 12, outputs=2, named_results=True)


def _unless_real(shape: Shape, dtype: Any) -> Any:
    # For a real matrix NumPy gives real results if every eigenvalue is real, and else complex ones.
    return shape, dtype if dtype.kind == "c" else None


_infer_eig = probed(np.linalg.eig, _eigen_shapes)
_infer_eigvals = probed(np.linalg.eigvals, _eigenvalues_shape)
define(
    FAMILY,
    np.linalg.eig,
    lambda spec: [_unless_real(*result) for result in _infer_eig(spec)],
    outputs=2,
    named_results=True,
    cost=lapack_cost(50),
    raises=_FAILS,
    uses_blas=True,
    data_decide=True,
)
define(
    FAMILY,
    np.linalg.eigvals,
    lambda spec: _unless_real(*_infer_eigvals(spec)),
    cost=lapack_cost(30),
    raises=_FAILS,
    uses_blas=True,
    data_decide=True,
)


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


def _qr(enqueue: Function, a: Any, mode: str = "reduced") -> Any:
    if mode in ("f", "full", "e", "economic"):  # deprecated: NumPy itself warns
        return NotImplemented
    return tuple(enqueue(a, mode)) if mode == "raw" else enqueue(a, mode)


define_lapack(
    np.linalg.qr,
    _qr_shapes,
    _with_full_factors(4, lambda mode: mode == "complete"),
    outputs=lambda a, mode: None if mode == "r" else 2,
    named_results=True,
    wrapper=_qr,
)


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


# Linear systems, inverses and powers.


def _solution_shape(matrix: Spec, sides: Spec) -> Shape:
    *batch, _, length = square(matrix)
    if sides.shape[-2:][0] != length:
        raise ValueError(f"solve: the matrix has shape {matrix.shape}, which does not fit b of shape {sides.shape}")
    return broadcast(tuple(batch), sides.shape[:-2]) + sides.shape[-2:]


def _solve_cost(matrix: Spec, sides: Spec) -> float:
    batch = _solution_shape(matrix, sides)[: -min(2, len(sides.shape))]
    return float(math.prod(batch) * lapack_cost(1)(*(s._replace(shape=s.shape[-2:]) for s in (matrix, sides))))


define_lapack(np.linalg.solve, _solution_shape, _solve_cost, arrays=2)
define_lapack(np.linalg.inv, square, 3)


def tolerance_shapes(attrs: dict[str, Any]) -> list[Shape]:
    return [item.shape for item in attrs.values() if type(item) is Spec]


def _pinv_shape(spec: Spec, *, hermitian: bool = False, **tolerances: Any) -> Shape:
    filled = 0 not in spec.shape[-2:]  # NumPy checks nothing else about matrices with no elements
    *batch, rows, columns = square(spec) if hermitian and filled else spec.shape
    if filled and broadcast(tuple(batch), *tolerance_shapes(tolerances)) != tuple(batch):
        raise ValueError(f"pinv takes one tolerance for each matrix, and the matrices have shape {spec.shape}")
    return (*batch, columns, rows)


define_lapack(np.linalg.pinv, _pinv_shape, 24, optional=["rcond", "rtol"])


def _lstsq_shapes(matrix: Spec, sides: Spec, **attrs: Any) -> list[Shape | None]:
    rows, columns = matrix.shape
    if sides.shape[0] != rows:
        raise np.linalg.LinAlgError("Incompatible dimensions")
    # There are residuals only for a tall matrix, and then only if its rank is full.
    return [(columns, *sides.shape[1:]), None if rows > columns else (0,), (), (min(rows, columns),)]


define_lapack(np.linalg.lstsq, _lstsq_shapes, 16, arrays=2, outputs=4, data_decide=True)


def _power_cost(spec: Spec, *, n: int) -> float:
    return float(lapack_cost(2 * n.bit_length() + 1)(spec)) * (1 if spec.dtype.char in "fdFD" else 8)


# NumPy gives the matrix itself, so a write to either shows in both.
FIRST_POWER = view_op("linalg.matrix_power", np.linalg.matrix_power, probed(np.linalg.matrix_power, square))


def _matrix_power(enqueue: Function, a: Any, n: Any) -> Any:
    n = operator.index(n)
    return view(a, FIRST_POWER, (), {"n": 1}) if n == 1 else enqueue(a, n)


define_lapack(np.linalg.matrix_power, square, _power_cost, wrapper=_matrix_power, weight=16)


def _as_matrix_cost(spec: Spec, *others: Spec, **attrs: Any) -> float:
    return float(lapack_cost(3)(spec._replace(shape=(math.isqrt(size(spec)),) * 2)))


def _tensorinv_shape(spec: Spec, *, ind: int = 2) -> Shape:
    if math.prod(spec.shape[ind:]) != math.prod(spec.shape[:ind]):
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return spec.shape[ind:] + spec.shape[:ind]


def _tensorsolve_shape(tensor: Spec, sides: Spec, *, axes: Any = None) -> Shape:
    order = list(range(len(tensor.shape)))
    for axis in () if axes is None else axes:
        order.remove(axis)
        order.append(axis)
    shape = tuple(tensor.shape[axis] for axis in order)[len(sides.shape) - len(order) :]
    if size(tensor) != math.prod(shape) ** 2:
        raise np.linalg.LinAlgError("Input arrays must satisfy prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
    if size(sides) != math.prod(shape):
        raise ValueError(f"tensorsolve: a has shape {tensor.shape}, which does not fit b of shape {sides.shape}")
    return shape


define_lapack(np.linalg.tensorinv, _tensorinv_shape, _as_matrix_cost, scalar_result=False)
define_lapack(np.linalg.tensorsolve, _tensorsolve_shape, _as_matrix_cost, arrays=2, scalar_result=False)


# Norms, ranks and condition numbers.

_NEED_SINGULAR_VALUES = (2, -2, "nuc")


def _norm_shape(spec: Spec, *, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Shape:
    return reduced_shape(spec.shape, axis if axis is None or np.iterable(axis) else int(axis), keepdims)


def _norm_cost(spec: Spec, *, ord: Any = None, axis: Any = None, keepdims: bool = False) -> float:
    axes = range(len(spec.shape)) if axis is None else np.atleast_1d(axis)
    if len(axes) == 2 and ord in _NEED_SINGULAR_VALUES:
        matrix = spec._replace(shape=tuple(spec.shape[each] for each in axes))
        return float(lapack_cost(10)(matrix)) * size(spec) / max(1, size(matrix))
    return _vector_norm_cost(spec, ord=ord)


def _norm_errors(spec: Spec, *, ord: Any = None, **attrs: Any) -> Errors:
    return _FAILS if ord in _NEED_SINGULAR_VALUES and (spec.shape is None or len(spec.shape) > 1) else ()


def _vector_norm_cost(spec: Spec, *, ord: Any = 2, **attrs: Any) -> float:
    return size(spec) * (3 if ord in (None, 0, 1, 2, -1, np.inf, -np.inf, "fro") else 16)


def _needs_large_svd(x: Any, ord: Any = None, *args: Any, **options: Any) -> bool:
    return ord in _NEED_SINGULAR_VALUES and np.ndim(x) > 1 and np.size(x) > 64


# Only the plainest norm calls BLAS, and that is bound by memory: it need not take turns with matrix products.
define_reduction(
    FAMILY,
    np.linalg.norm,
    _norm_shape,
    cost=_norm_cost,
    raises=_norm_errors,
    growth=LINEAR,
    weight=3,
    needs_plan=_needs_large_svd,
)
define_reduction(FAMILY, np.linalg.vector_norm, _norm_shape, cost=_vector_norm_cost, growth=LINEAR)
define(
    FAMILY,
    np.linalg.matrix_norm,
    probed(np.linalg.matrix_norm, lambda spec, **attrs: _norm_shape(spec, axis=(-2, -1), **attrs)),
    cost=lambda spec, **attrs: _norm_cost(spec, axis=(-2, -1), **attrs),
    raises=_norm_errors,
    drops_axes=True,
    growth=LINEAR,
    weight=3,
    needs_plan=_needs_large_svd,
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
