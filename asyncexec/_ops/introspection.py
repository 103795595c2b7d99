"""NumPy functions that read only shapes and dtypes, and so need no data."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array
from .._array.table import implements
from .._base.array_spec import Spec
from .definitions import Function
from .inference import phantom


def _define(function: Any, stand_in: Function) -> None:
    def plain(item: Any) -> Any:
        return stand_in(item) if isinstance(item, Array) else item

    @implements(function)
    def inspect(*args: Any, **kwargs: Any) -> Any:
        return function(*map(plain, args), **{name: plain(item) for name, item in kwargs.items()})


_function: object
# Each stand-in asks for one of the two facts, since the other may be one that the data decide.
for _function in (np.shape, np.ndim, np.size):
    _define(_function, lambda array: phantom(Spec(array.shape, np.dtype(bool))))
for _function in (np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj):
    _define(_function, lambda array: np.empty(0, array.dtype))
