"""From a call of an op to its values."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .._base.call_site import user_frame, user_site
from .._base.errors import PlacementWarning
from .._base.op_def import NO_ATTRS, Attrs, OpDef
from .._placement.scope import Scope, current_scope
from .._runtime.call_lock import CALL_LOCK, holds_call_lock
from .._runtime.copies import copy_of
from .._runtime.enqueue import enqueue, make_room
from .._runtime.executor import current_runtime
from .._runtime.plan import Plan
from .._runtime.runtime import Runtime
from .._runtime.suspend import block_on, has_event_loop
from .._runtime.waits import all_computed
from .._scheduler.node import Value
from .inline import run_after_close, run_inline
from .keys import NUMBER_TYPES, FixedAttrs, NoKeyError, key_of, literal_key
from .planner import make_plan


def apply(op: OpDef, operands: list[Any], attrs: Attrs = NO_ATTRS) -> list[Value]:
    """Call ``op`` on values and literals. It takes over the list."""
    scope = current_scope()
    if scope.before_op is not None:
        scope.before_op()
    if scope.tracer is not None:
        return scope.tracer.record(op, operands, attrs, scope)  # type: ignore[no-any-return]
    runtime, parts, ready = _survey(op, operands, scope)
    try:
        if type(attrs) is FixedAttrs:
            parts.append(attrs)
        elif attrs:
            for name, attribute in attrs.items():
                parts += name, key_of(attribute)
    except NoKeyError:
        plan = make_plan(runtime, op, operands, attrs, scope)
    else:
        key = tuple(parts)
        cached = runtime.plans.get(key)
        if cached is None:
            runtime.remember(key, plan := make_plan(runtime, op, operands, attrs, scope))
        else:
            plan = cached
    if ready and plan.may_inline and not runtime.closed and (not plan.inlines_when_idle or is_idle(runtime, scope)):
        outcome = run_inline(plan, operands)
        if type(outcome) is list:
            return outcome
        plan = outcome  # type: ignore[assignment]
    return launch(plan, operands, scope)


def launch(plan: Plan, operands: list[Any], scope: Scope) -> list[Value]:
    """Enqueue a planned call, after the copies that it needs."""
    if plan.check is not None:
        plan.check(operands)
    runtime = plan.pool.runtime
    if plan.op.restates:
        return _restate(plan, operands, scope)
    if plan.copies:
        for text in plan.warnings:
            _warn_at_users_line(text)
        make_room(runtime, scope)
        with CALL_LOCK:
            for position, target in plan.copies:
                operands[position] = copy_of(operands[position], target, scope)
            values = enqueue(plan, operands, scope, limited=False)
    else:
        values = enqueue(plan, operands, scope, site=user_site(1))
    if runtime.settings.execution == "blocking":
        wait_if_blocking(values)
    return values


def _restate(plan: Plan, operands: list[Any], scope: Scope) -> list[Value]:
    with CALL_LOCK:
        if not plan.pool.runtime.stopped:
            for position, target in plan.copies:
                operands[position] = copy_of(operands[position], target, scope)
            return enqueue(plan, operands, scope, limited=False)
    return run_after_close(plan, operands)


def _survey(op: OpDef, operands: list[Any], scope: Scope) -> tuple[Runtime, list[Any], bool]:
    """The runtime, the start of the plan's key, and whether every input is computed."""
    parts: list[Any] = [op, scope.rules]
    ready = True
    bound: Runtime | None = None
    first: Runtime | None = None
    for operand in operands:
        cls = type(operand)
        if cls is not Value:
            parts.append(cls if cls in NUMBER_TYPES and not op.by_value else literal_key(operand, op.by_value))
            continue
        array_type = operand.type
        parts.append(array_type)
        if operand.data is None:
            ready = False
        if array_type.portable and (operand.data is not None or operand.failure is not None):
            first = first or array_type.runtime
            continue
        if bound is not None and bound is not array_type.runtime:
            raise ValueError(
                f"{op.name} is given inputs of two executors that are pending, off the host or variables. "
                "Wait for those of one executor, and bring them to the host, first."
            )
        bound = array_type.runtime
    if bound is None:
        usable = first is not None and not (first.forked if op.restates else first.closed)
        follows_input = usable and (scope.runtime is None or scope.runtime.forked)
        bound = first if first is not None and follows_input else current_runtime(scope)
    return bound, parts, ready


def runtime_for(op: OpDef, operands: list[Any], scope: Scope) -> Runtime:
    return _survey(op, operands, scope)[0]


def is_idle(runtime: Runtime, scope: Scope) -> bool:
    """Whether the caller has nothing better to do than to run a kernel itself."""
    return not (runtime.scheduler.pending or runtime.scheduler.inbox or scope.no_blocking or has_event_loop())


def wait_if_blocking(values: Sequence[Value]) -> None:
    """What ``execution="blocking"`` does after a call. Under the call lock that is left to ``in_order``."""
    scope = current_scope()
    # An async kernel must not block the loop that it runs on.
    if holds_call_lock() or scope.tracer is not None or (scope.no_blocking and scope.in_kernel()):
        return
    if values and values[0].type.runtime.settings.execution == "blocking":
        block_on(all_computed(values), None, "execution is 'blocking'", "Use another execution mode in a service.")


def in_order(runtime: Runtime, steps: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """Run ``steps``, which read some state, apply ops and store the results, atomically across threads."""
    make_room(runtime, current_scope())
    with CALL_LOCK:
        values = steps()
    wait_if_blocking(values)
    return values


def _warn_at_users_line(text: str) -> None:
    frame = user_frame()
    names = frame.f_globals
    registry = names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(
        text, PlacementWarning, frame.f_code.co_filename, frame.f_lineno, names.get("__name__", "<string>"), registry
    )
