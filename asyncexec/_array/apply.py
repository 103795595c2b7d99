"""The general path, from a call of an op to its values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._base.call_site import user_site, warn_at
from .._base.errors import PlacementWarning
from .._base.op_def import NO_ATTRS, Attrs, OpDef
from .._placement.scope import Scope, current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.collector import is_collecting
from .._runtime.copies import copy_of
from .._runtime.enqueue import enqueue, make_room
from .._runtime.executor import current_runtime
from .._runtime.plan import ArrayType, Plan
from .._runtime.runtime import Runtime
from .._runtime.suspend import block_on
from .._runtime.waits import all_computed
from .._scheduler.node import Value
from .data_errors import note_doubts, raise_if_expected
from .dispatch import FUSABLE, runs_now
from .inline import cost_of, run_after_close, run_inline
from .keys import NUMBER_TYPES, NoKeyError, key_of, literal_key
from .pacing import keep_pace, note_node
from .planner import make_plan


def apply(op: OpDef, operands: list[Any], attrs: Attrs = NO_ATTRS) -> list[Value]:
    """Call ``op`` on values and literals. It takes over the list."""
    scope = current_scope()
    if scope.before_op is not None:
        scope.before_op()
    if scope.tracer is not None:
        return scope.tracer.record(op, operands, attrs, scope)  # type: ignore[no-any-return]
    runtime = runtime_for(op, operands, scope)
    plan = plan_for(runtime, op, operands, attrs, scope)
    is_ready = plan.may_inline and not runtime.closed and are_computed(operands)
    if is_ready and runs_now(runtime, cost_of(plan, operands), plan.kind):
        outcome = run_inline(plan, operands)
        if type(outcome) is list:
            return outcome
        plan = outcome  # type: ignore[assignment]
    return _launch(runtime, plan, operands, scope)


def result_type(op: OpDef, operands: list[Any], attrs: Attrs) -> ArrayType:
    """Check a call and give its result's type, without making it."""
    scope = current_scope()
    plan = plan_for(runtime_for(op, operands, scope), op, operands, attrs, scope)
    if plan.check is not None:
        plan.check(operands)
    return plan.types[0]


def are_computed(operands: list[Any]) -> bool:
    for operand in operands:
        if type(operand) is Value:
            value = operand
            if value.data is None:
                return False
    return True


def plan_for(runtime: Runtime, op: OpDef, operands: list[Any], attrs: Attrs, scope: Scope) -> Plan:
    parts: list[Any] = [op, scope.rules]
    for operand in operands:
        if type(operand) is Value:
            value = operand
            parts.append(value.type)
        elif type(operand) in NUMBER_TYPES and not op.by_value:
            parts.append(type(operand))
        else:
            parts.append(literal_key(operand, op.by_value))
    if attrs is not NO_ATTRS:
        try:
            for name, attribute in attrs.items():
                parts += name, key_of(attribute)
        except NoKeyError:
            return make_plan(runtime, op, operands, attrs, scope)
    key = tuple(parts)
    owner = None if op.owner is None else op.owner()
    plans = runtime.plans if op.owner is None else {} if owner is None else runtime.user_plans.setdefault(owner, {})
    plan = plans.get(key)
    if plan is None:
        plan = make_plan(runtime, op, operands, attrs, scope)
        runtime.remember(key, plan, plans)
    return plan


def _launch(runtime: Runtime, plan: Plan, operands: list[Any], scope: Scope) -> list[Value]:
    """Enqueue a planned call, after the copies that it needs."""
    if plan.check is not None:
        plan.check(operands)
    if plan.op.restates:
        return _restate(plan, operands, scope)
    inputs = operands[:]  # the node takes the list over
    if plan.copies:
        for text in plan.warnings:
            warn_at(user_site(), text, PlacementWarning)
        make_room(runtime, scope)
        with CALL_LOCK:
            for position, target in plan.copies:
                operands[position] = copy_of(operands[position], target, scope)
            values = enqueue(plan, operands, scope, False)
    else:
        values = enqueue(plan, operands, scope)
    note_node(runtime, plan.cost, plan.kind == FUSABLE)
    if not plan.mutates:
        note_doubts(plan.raises, inputs, values)
    del inputs
    after_call(values)
    if plan.raises is not None:
        raise_if_expected(plan.raises, values[0], scope)
    return values


def _restate(plan: Plan, operands: list[Any], scope: Scope) -> list[Value]:
    with CALL_LOCK:
        if not plan.pool.runtime.stopped:
            for position, target in plan.copies:
                operands[position] = copy_of(operands[position], target, scope)
            return enqueue(plan, operands, scope, False)
    return run_after_close(plan, operands)


def runtime_for(op: OpDef, operands: list[Any], scope: Scope) -> Runtime:
    bound: Runtime | None = None
    first: Runtime | None = None
    for operand in operands:
        if type(operand) is not Value:
            continue
        value = operand
        array_type = value.type
        if array_type.portable and (value.data is not None or value.failure is not None):
            if first is None:
                first = array_type.runtime
            continue
        if bound is not None and bound is not array_type.runtime:
            raise ValueError(
                f"{op.name} is given inputs of two executors that are pending, off the host or variables. "
                "Wait for those of one executor, and bring them to the host, first."
            )
        bound = array_type.runtime
    if bound is not None:
        return bound
    is_free = scope.runtime is None or scope.runtime.forked
    if first is not None and is_free and not (first.forked if op.restates else first.closed):
        return first
    return current_runtime(scope)


def after_call(values: Any) -> None:
    """Wait if execution is "blocking", or to keep pace. Under the call lock that is left to whoever took it."""
    if not values:
        return
    value = values[0]
    runtime = value.type.runtime
    if not runtime.is_blocking:
        keep_pace(runtime, value)
        return
    scope = current_scope()
    if is_collecting() or not runtime.may_wait():
        return
    # An async kernel must not block the loop that it runs on.
    if not (scope.tracer is not None or (scope.no_blocking and scope.in_kernel())):
        block_on(all_computed(values), None, "execution is 'blocking'", "Use another execution mode in a service.")


def in_order(runtime: Runtime, steps: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """Run ``steps``, which read some state, apply ops and store the results, atomically across threads."""
    make_room(runtime, current_scope())
    with CALL_LOCK:
        values = steps()
    after_call(values)
    return values
