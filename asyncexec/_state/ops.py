"""The ops behind a variable. Each but ``CREATE`` takes the variable's value first, and so runs on its device."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.array_spec import Result, Shape, Spec
from .._base.errors import NodeCancelledError
from .._base.op_def import OpDef
from .._ops.elementwise import check_integers
from .._ops.inference import empty_dummy

NO_VALUE = "the variable has no value, since its initial value failed or was cancelled"


def _like_first(first: Spec, *others: Any) -> Result:
    return first.shape, first.dtype


def _passing(name: str, choose: Callable[..., Any], **options: Any) -> OpDef:
    """An op whose result is one of its operands. Values never change, so they may share memory."""
    return OpDef(name, choose, _like_first, infer_partly=_like_first, cost=0, scalar_result=False, **options)


def _newest(old: Any, new: Any) -> Any:
    if old is None and new is None:
        # A cancellation, so that it is not logged: the cause has its own report.
        raise NodeCancelledError(NO_VALUE)
    return old if new is None else new


CREATE = _passing("create_variable", lambda value: value, resources=(0,))
READ = _passing("read_variable", lambda value: value, anchors=(0,), is_view=True)
# An assignment of an array that has the variable's shape and dtype.
REPLACE = _passing("assign", lambda old, new: new, anchors=(0,), pure=False, replaces_target=True)
# Follows every assignment, and makes the variable's next value: the old one if the assignment gave none.
STORE = _passing(
    "store_variable", _newest, anchors=(0,), resources=(0,), tolerant=True, pure=False, replaces_target=True
)
# The handle of a partial update: it waits for both of the update's nodes, and fails with either.
REPORT = _passing("report_update", lambda patched, applied: patched, anchors=(0,), pure=False, reports=True)


def _check_shape(name: str, shape: Shape, given: Shape) -> None:
    lengths = zip(reversed(given), reversed(shape), strict=False)
    if len(given) > len(shape) or any(length not in (1, wanted) for length, wanted in lengths):
        raise ValueError(f"{name} is given shape {given}, which does not broadcast to the variable's shape {shape}")


def _assignment(name: str, fill: Callable[[Any, Any, Any], object], **options: Any) -> OpDef:
    """``fill(out, old, operand)`` writes the new value."""

    def compute(old: Any, operand: Any) -> Any:
        out = np.empty_like(old)
        fill(out, old, operand)
        return out

    def kernel(old: Any, operand: Any) -> Any:
        _check_shape(name, old.shape, np.shape(operand))
        return compute(old, operand)

    def infer(old: Spec, operand: Spec) -> Result:
        if operand.shape is not None:
            _check_shape(name, old.shape, operand.shape)
        if operand.dtype is not None:
            compute(empty_dummy(old), empty_dummy(operand))  # NumPy's own error, if the result cannot be cast
        return old.shape, old.dtype

    check = functools.partial(check_integers, compute)
    return OpDef(
        name, kernel, infer, infer_partly=infer, check=check, scalar_result=False, anchors=(0,), pure=False, **options
    )


def casting_for(out: Any) -> Any:
    # NumPy counts cutting text short as a cast of the same kind.
    return "safe" if out.dtype.kind in "SU" else "same_kind"


def _arithmetic(name: str, ufunc: np.ufunc) -> OpDef:
    def fill(out: Any, old: Any, operand: Any) -> None:
        if out.dtype.kind in "SU":
            raise TypeError(f"{name} would cut text short, since the variable's dtype is {out.dtype}")
        ufunc(old, operand, out=out)

    return _assignment(name, fill)


ASSIGN = _assignment(
    "assign", lambda out, old, operand: np.copyto(out, operand, casting=casting_for(out)), replaces_target=True
)
ASSIGN_ADD = _arithmetic("assign_add", np.add)
ASSIGN_SUB = _arithmetic("assign_sub", np.subtract)
