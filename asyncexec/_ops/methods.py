"""The ``ndarray`` methods that no one family owns."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.handle import Handle
from .._array.table import method
from .._array.views import view, view_op
from .._base.array_spec import Spec


def _same(spec: Spec) -> Any:
    return spec[:2]


CONJ_OR_SAME = view_op("conj", lambda array: array.conj(), _same, infer_partly=_same)


@method("conj")
def _conjugate(self: Handle) -> Any:
    """A real array is its own conjugate, and no copy."""
    dtype = self._type().dtype
    if dtype is None:
        return view(self, CONJ_OR_SAME, aliases=lambda array: array.dtype.kind != "c")
    return self if dtype.kind in "biuf" else np.conjugate(self)


@method("in_shape")
def _in_shape(self: Handle, shape: Any) -> Handle:
    """The view that the handle becomes by ``h.shape = shape``."""
    if self._is_scalar():
        raise AttributeError("the shape of a scalar cannot be set")
    self.reshape(shape)  # raises if the size is wrong
    try:
        return self.reshape(shape, copy=False)
    except ValueError:
        raise AttributeError("this shape needs a copy, so it cannot be set in place: use reshape()") from None
