"""Putting values into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array, holds_arrays
from .._array.table import implements
from .._base.array_spec import Result, Shape, Spec
from .inference import numpy_op
from .outputs import call_or_write


def _bincount_shape(shape: Shape, weights: Shape | None = None, *, minlength: int) -> None:
    if weights is not None and weights != shape and shape != (0,):
        raise ValueError("The weights and list don't have the same length.")


def _bincount_partly(*specs: Spec, minlength: int) -> Result:
    return None, np.dtype(np.intp) if len(specs) == 1 else None  # weighted counts of nothing are integers


def _bincount_probe(x: Any, weights: Any = None, *, minlength: int) -> Any:
    return np.bincount(x, weights, min(minlength, 1))


BINCOUNT = numpy_op(
    "bincount",
    np.bincount,
    _bincount_shape,
    probe=_bincount_probe,
    infer_partly=_bincount_partly,
    cost=4,
    scalar_result=False,
)
DIGITIZE = numpy_op("digitize", np.digitize, lambda shape, bins, right: shape, cost=16)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    if not isinstance(x, Array) and not holds_arrays(x) and not np.size(x):
        return NotImplemented  # an empty list counts as integers
    return call_or_write(BINCOUNT, None, *((x,) if weights is None else (x, weights)), minlength=minlength)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return call_or_write(DIGITIZE, None, x, bins, right=right)
