"""Calling an op and wrapping its results, with a short cut for the commonest calls."""

from __future__ import annotations

from typing import Any

from .._base.op_def import NO_ATTRS, OpDef
from .._placement.scope import current_scope
from .._runtime.loop_watch import OPS_PER_NOTE, note_inline_work
from .._scheduler.node import Value, next_node_id
from .apply import apply, is_idle, launch
from .array import operands
from .handle import Handle, wrap
from .keys import FixedAttrs

_new = object.__new__


def call(op: OpDef, /, *objects: Any, **attrs: Any) -> Handle:
    """``objects`` are handles, anything that NumPy takes for an array, or scalars."""
    return wrap(apply(op, operands(*objects), attrs)[0])


def call_many(op: OpDef, /, *objects: Any, **attrs: Any) -> tuple[Handle, ...]:
    """For an op with ``outputs``."""
    return tuple(map(wrap, apply(op, operands(*objects), attrs)))


_ABSENT: Any = object()


def call_simple(op: OpDef, left: Any, right: Any = _ABSENT) -> Handle:
    """``call`` for one or two operands, or for a handle and its ``FixedAttrs``.

    This is the hot path: when the plan is cached it does the work of ``apply``, and of ``run_inline``, without a
    further Python call. Its keys must match theirs.
    """
    scope = current_scope()
    if scope.before_op is not None:
        scope.before_op()
    runtime = scope.runtime
    cls: Any = type(left)
    if cls is Handle:
        x = left._value or left._current()
        a, left_key = x.data, x.type
        if runtime is None:
            runtime = left_key.runtime
    elif cls is float or cls is int:
        x = a = left
        left_key = cls
    else:
        return call(op, left) if right is _ABSENT else call(op, left, right)

    cls = type(right)
    key: tuple[Any, ...]
    if cls is Handle:
        y = right._value or right._current()
        b = y.data
        key = (op, scope.rules, left_key, y.type)
        if runtime is None:
            runtime = y.type.runtime
    elif cls is float or cls is int:
        y = b = right
        key = (op, scope.rules, left_key, cls)
    elif right is _ABSENT:
        y = b = right
        key = (op, scope.rules, left_key)
    elif cls is FixedAttrs:
        y = b = _ABSENT
        key = (op, scope.rules, left_key, right)
    else:
        return call(op, left, right)

    if runtime is not None and (plan := runtime.plans.get(key)) is not None:
        array_type = plan.inline_type if a is not None and b is not None and runtime.runs_inline else None
        if array_type is not None and (not plan.inlines_when_idle or is_idle(runtime, scope)):
            try:
                data = plan.kernel(a) if b is _ABSENT else plan.kernel(a, b)
            except Exception:
                pass  # ``apply`` meets it again, and knows whether to raise it now or on waiting
            else:
                if not runtime.count_inline() % OPS_PER_NOTE:
                    note_inline_work()
                value = _new(Value)
                value.node_id = next_node_id()
                value.type = array_type
                value.data = data
                value.failure = value.cell = value.base = value.copies = None
                handle = _new(Handle)
                handle._value = value
                handle._path = None
                return handle
        elif not (plan.has_guests or runtime.closed) and (a is None or b is None or not plan.may_inline or array_type):
            return wrap(launch(plan, [x] if y is _ABSENT else [x, y], scope)[0])
    return wrap(apply(op, [x] if y is _ABSENT else [x, y], right if cls is FixedAttrs else NO_ATTRS)[0])
