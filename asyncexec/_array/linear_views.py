"""Folding many steps of a view into one, so that a chain of views of a pending array costs no more as it grows.

Slicing, transposing, flipping, broadcasting and taking a diagonal are linear: the result's offset and strides are fixed
multiples of the source's strides, whatever those turn out to be. The multiples are found by taking the steps on arrays
that have a stride along one axis only, over memory that is never touched.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._base.array_spec import DType, Shape
from .._base.op_def import OpDef
from .accessors import StepAccessor, ViewStep


def _linear_view(array: Any, *, shape: Shape, start: Any, multiples: Any, writable: bool) -> Any:
    corner = array[(*[slice(index, None) for index in start], ...)]
    return as_strided(corner, shape, (multiples @ np.array(array.strides, np.intp)).tolist(), writeable=writable)


# It is only ever a step, and never planned.
_LINEAR = OpDef("view", _linear_view, _linear_view, is_view=True)


def folded(steps: Sequence[ViewStep], shape: Shape, dtype: DType) -> ViewStep | None:
    """One step that does what ``steps`` do to any array of that shape and dtype. None if they are not linear."""
    if dtype.kind not in "biufc" or not shape or 0 in shape:
        return None
    memory, accessor = np.zeros(1, dtype), StepAccessor(steps)

    def view_of(strides: Any) -> Any:
        return accessor.follow([as_strided(memory, shape, (strides * dtype.itemsize).tolist())])

    def layout(view: Any) -> list[int]:
        """Its offset and its strides, in elements."""
        offset = view.__array_interface__["data"][0] - memory.__array_interface__["data"][0]
        strides = [stride * (length > 1) for stride, length in zip(view.strides, view.shape, strict=True)]
        return [number // dtype.itemsize for number in (offset, *strides)]

    unrelated = 1_000_003 + 7919 * np.arange(len(shape)) ** 3
    try:
        trial = view_of(unrelated)
        columns = np.array([layout(view_of(unit)) for unit in np.eye(len(shape), dtype=np.intp)]).T
    except ValueError:  # a step that needs a contiguous axis
        return None
    if trial.dtype != dtype or not trial.size or layout(trial) != (columns @ unrelated).tolist():
        return None
    attrs = {"start": columns[0].tolist(), "multiples": columns[1:], "writable": trial.flags.writeable}
    return ViewStep(_LINEAR, (), {"shape": trial.shape, **attrs})
