"""Picking elements: ``where`` and ``take``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.array import converted
from .._array.calls import call
from .._array.table import FUNCTIONS, implements
from .._base.array_spec import Result, Shape, Spec
from .._base.op_def import Attrs, Blockwise, OpDef
from .._fusion import program
from .inference import broadcast, hollow
from .outputs import call_or_write


def _infer_where(*specs: Spec) -> Result:
    shapes = [spec.shape for spec in specs]
    dtype = None if any(spec.dtype is None for spec in specs[1:]) else np.where([], *map(hollow, specs[1:])).dtype
    return None if None in shapes else broadcast(*shapes), dtype


def _where_blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    return None if result[1] is None else Blockwise(program.WHERE, result[1])


WHERE = OpDef("where", np.where, _infer_where, None, _infer_where, cost=2, scalar_result=False, fusion=_where_blockwise)


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        nonzero = FUNCTIONS.get(np.nonzero)
        return NotImplemented if nonzero is None else nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return call(WHERE, condition, *choices)


def _infer_take(spec: Spec, indices: Spec, *, axis: int | None, mode: str) -> Result:
    np.zeros(1).take(np.zeros(0, indices.dtype), mode=mode)  # type: ignore[call-overload]
    shape: Shape = (math.prod(spec.shape),) if axis is None else spec.shape or (1,)
    axis = normalize_axis_index(axis or 0, len(shape))
    result = shape[:axis] + indices.shape + shape[axis + 1 :]
    if shape[axis] == 0 and 0 not in result:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    return result, spec.dtype


def _check_take(spec: Spec, indices: Any, *, axis: int | None, mode: str) -> None:
    length = math.prod(spec.shape) if axis is None or not spec.shape else spec.shape[axis]
    if mode == "raise" and isinstance(indices, int | np.integer) and not -length <= indices < length:
        raise IndexError(f"index {indices} is out of bounds for axis {axis or 0} with size {length}")


def _take_cost(spec: Spec, indices: Spec, **attrs: Any) -> float:
    return 2 * math.prod(_infer_take(spec, indices, **attrs)[0] or ())


TAKE = OpDef("take", np.take, _infer_take, None, lambda spec, *_, **__: (None, spec.dtype), _check_take, _take_cost)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Any:
    return call_or_write(TAKE, out, a, converted(indices, np.intp), axis=axis, mode=mode)
