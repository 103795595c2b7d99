"""Calling an op and wrapping its results."""

from __future__ import annotations

from typing import Any

from .._base.op_def import NO_ATTRS, OpDef
from .apply import apply
from .array import operand
from .state import HandleState, wrap


def call(op: OpDef, /, *objects: Any, **attrs: Any) -> HandleState:
    """``objects`` are handles, anything that NumPy takes for an array, or scalars."""
    return wrap(apply(op, [operand(obj, objects) for obj in objects], attrs or NO_ATTRS)[0])


def call_many(op: OpDef, /, *objects: Any, **attrs: Any) -> tuple[HandleState, ...]:
    """For an op with ``outputs``."""
    return tuple([wrap(value) for value in apply(op, [operand(obj, objects) for obj in objects], attrs)])
