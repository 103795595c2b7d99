"""Linear systems, inverses and powers."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Shape, Spec
from .definitions import probed, size
from .factorizations import define_lapack, lapack_cost, square
from .inference import broadcast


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


define_lapack(np.linalg.lstsq, _lstsq_shapes, 16, arrays=2, outputs=4)


def _power_cost(spec: Spec, *, n: int) -> float:
    return float(lapack_cost(2 * n.bit_length() + 1)(spec)) * (1 if spec.dtype.char in "fdFD" else 8)


_matrix_power = define_lapack(np.linalg.matrix_power, square, _power_cost)
# NumPy gives the matrix itself, so a write to either shows in both.
FIRST_POWER = view_op("linalg.matrix_power", np.linalg.matrix_power, probed(np.linalg.matrix_power, square))


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    n = operator.index(n)
    return view(a, FIRST_POWER, (), {"n": 1}) if n == 1 else _matrix_power(a, n)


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
