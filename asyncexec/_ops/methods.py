"""The ``ndarray`` methods that no one family owns."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.handle import Handle, method
from .._array.views import view, view_op
from .._base.array_spec import Spec
from .protocols import as_method

for _function in (
    *(np.choose, np.cumprod, np.cumsum, np.diagonal, np.dot, np.nonzero),
    *(np.put, np.repeat, np.round, np.searchsorted, np.trace),
):
    as_method(_function)


@method("clip")
def _clip(self: Handle, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    return np.clip(self, min, max, out=out, **options)


@method("compress")
def _compress(self: Handle, condition: Any, axis: int | None = None, out: Any = None) -> Any:
    return np.compress(condition, self, axis, out)


def _same(spec: Spec) -> Any:
    return spec[:2]


CONJ_OR_SAME = view_op("conj", lambda array: array.conj(), _same, infer_partly=_same)


@method("conj", "conjugate")
def _conjugate(self: Handle) -> Any:
    """A real array is its own conjugate, and no copy."""
    dtype = self._type().dtype
    if dtype is None:
        return view(self, CONJ_OR_SAME, aliases=lambda array: array.dtype.kind != "c")
    return self if dtype.kind in "biuf" else np.conjugate(self)
