"""Diagonals and traces."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Shape
from .inference import numpy_op, viewed
from .outputs import call_or_write
from .reshaping import define_view

define_view(np.diagonal, "a offset axis1 axis2", writable=False)


def _trace_shape(shape: Shape, *, dtype: Any = None, **attrs: Any) -> Shape:
    return np.diagonal(np.broadcast_to(0, shape), **attrs).shape[:-1]


TRACE = numpy_op("trace", np.trace, _trace_shape, drops_axes=True)


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    attrs = {} if dtype is None else {"dtype": np.dtype(dtype)}
    return call_or_write(TRACE, out, a, offset=offset, axis1=axis1, axis2=axis2, **attrs)


def _square(shape: Shape, *, k: int) -> Shape:
    return (shape[0] + abs(k),) * 2


def _is_matrix(array: Any, *, k: int) -> bool:
    return bool(array.ndim == 2)


# np.diag makes a new matrix of a vector, and gives a read-only view of a matrix.
DIAG_OF_VECTOR = numpy_op("diag", np.diag, _square, probe=lambda v, k: np.diag(v, 0 * k), scalar_result=False)
DIAG_OF_MATRIX = view_op("diag", np.diag, viewed(np.diag))


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Any:
    shape = v._type().shape
    if shape is None:
        return view(v, DIAG_OF_MATRIX, (), {"k": k}, aliases=_is_matrix, keeps_scalar=False)
    if len(shape) == 2:
        return view(v, DIAG_OF_MATRIX, (), {"k": k}, writable=False)
    return call_or_write(DIAG_OF_VECTOR, None, v, k=k)
