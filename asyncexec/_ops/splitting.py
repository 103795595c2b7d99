"""Splitting an array into a list of views."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.array import Array
from .._array.table import implements
from .._array.views import view, view_op
from .._array.writes import spec_for
from .inference import phantom, viewed


def _define(function: Callable[..., Any], default_axis: int) -> None:
    def piece(array: Any, *, cuts: Any, position: int, **attrs: Any) -> Any:
        return function(array, cuts, **attrs)[position]

    op = view_op(function.__name__, piece, viewed(piece))

    @implements(function)
    def split(ary: Any, indices_or_sections: Any, axis: int | None = None) -> Any:
        if not isinstance(ary, Array):
            return NotImplemented
        cuts = np.asarray(indices_or_sections).tolist()
        attrs = {} if axis is None else {"axis": axis}
        spec = spec_for(ary)
        if spec.shape is None or spec.dtype is None:
            count = len(np.array_split(np.empty(0), cuts))
            return [view(ary, op, (), {"cuts": cuts, "position": i, **attrs}) for i in range(count)]
        pieces = function(phantom(spec), cuts, **attrs)
        axis = normalize_axis_index(min(default_axis, len(spec.shape) - 1) if axis is None else axis, len(spec.shape))
        ends = cuts if type(cuts) is list else list(itertools.accumulate(part.shape[axis] for part in pieces[:-1]))
        return [ary[(*[slice(None)] * axis, slice(*bounds))] for bounds in itertools.pairwise([0, *ends, None])]  # type: ignore[index]


_define(np.split, 0)
_define(np.array_split, 0)
_define(np.vsplit, 0)
_define(np.hsplit, 1)
_define(np.dsplit, 2)
