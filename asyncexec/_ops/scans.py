"""Running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.table import implements
from .inference import flat_or_same, numpy_op
from .outputs import call_or_write


def _define(function: Callable[..., Any]) -> None:
    op = numpy_op(function.__name__, function, flat_or_same, cost=4, scalar_result=False)

    @implements(function)
    def scan(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        return call_or_write(op, out, a, axis=axis, **({} if dtype is None else {"dtype": np.dtype(dtype)}))


for _function in (np.cumsum, np.cumprod, np.nancumsum, np.nancumprod):
    _define(_function)
