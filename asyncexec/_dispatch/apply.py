"""From a call of an op to its values."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .._core.node import Value
from .._placement.scope import Scope, current_scope
from .._runtime.copies import copy_of
from .._runtime.engine import Engine
from .._runtime.enqueue import enqueue, make_room
from .._runtime.executor import current_engine
from .._runtime.gate import GATE, holds_gate
from .._runtime.plan import Plan
from .._runtime.suspend import block_on, has_event_loop
from .._runtime.waits import all_computed
from .._vocabulary.call_site import user_frame, user_site
from .._vocabulary.errors import PlacementWarning
from .._vocabulary.op_def import NO_ATTRS, Attrs, OpDef
from .inline import run_after_close, run_inline
from .keys import NUMBER_TYPES, FixedAttrs, NoKeyError, key_of, literal_key
from .planner import make_plan


def apply(op: OpDef, operands: list[Any], attrs: Attrs = NO_ATTRS) -> list[Value]:
    """Call ``op`` on values and literals. It takes over the list."""
    scope = current_scope()
    if scope.tracer is not None:
        return scope.tracer.record(op, operands, attrs, scope)  # type: ignore[no-any-return]
    engine, parts, ready = _survey(op, operands, scope)
    try:
        if type(attrs) is FixedAttrs:
            parts.append(attrs)
        elif attrs:
            for name, attribute in attrs.items():
                parts += name, key_of(attribute)
    except NoKeyError:
        plan = make_plan(engine, op, operands, attrs, scope)
    else:
        key = tuple(parts)
        cached = engine.plans.get(key)
        if cached is None:
            engine.remember(key, plan := make_plan(engine, op, operands, attrs, scope))
        else:
            plan = cached
    if ready and plan.may_inline and not engine.closed and (not plan.inlines_when_idle or is_idle(engine, scope)):
        outcome = run_inline(plan, operands)
        if type(outcome) is list:
            return outcome
        plan = outcome  # type: ignore[assignment]
    return launch(plan, operands, scope)


def launch(plan: Plan, operands: list[Any], scope: Scope) -> list[Value]:
    """Enqueue a planned call, after the copies that it needs."""
    if plan.check is not None:
        plan.check(operands)
    engine = plan.lane.engine
    if plan.op.restates:
        return _restate(plan, operands, scope)
    if plan.copies:
        for text in plan.warnings:
            _warn_at_users_line(text)
        make_room(engine, scope)
        with GATE:
            for position, target in plan.copies:
                operands[position] = copy_of(operands[position], target, scope)
            values = enqueue(plan, operands, scope, limited=False)
    else:
        values = enqueue(plan, operands, scope, site=user_site(1))
    if engine.settings.execution == "blocking":
        wait_if_blocking(values)
    return values


def _restate(plan: Plan, operands: list[Any], scope: Scope) -> list[Value]:
    with GATE:
        if not plan.lane.engine.stopped:
            for position, target in plan.copies:
                operands[position] = copy_of(operands[position], target, scope)
            return enqueue(plan, operands, scope, limited=False)
    return run_after_close(plan, operands)


def _survey(op: OpDef, operands: list[Any], scope: Scope) -> tuple[Engine, list[Any], bool]:
    """The engine, the start of the plan's key, and whether every input is computed."""
    parts: list[Any] = [op, scope.rules]
    ready = True
    bound: Engine | None = None
    first: Engine | None = None
    for operand in operands:
        cls = type(operand)
        if cls is not Value:
            parts.append(cls if cls in NUMBER_TYPES and not op.by_value else literal_key(operand, op.by_value))
            continue
        kind = operand.kind
        parts.append(kind)
        if operand.data is None:
            ready = False
        if kind.portable and (operand.data is not None or operand.failure is not None):
            first = first or kind.engine
            continue
        if bound is not None and bound is not kind.engine:
            raise ValueError(
                f"{op.name} is given inputs of two executors that are pending, off the host or variables. "
                "Wait for those of one executor, and bring them to the host, first."
            )
        bound = kind.engine
    if bound is None:
        usable = first is not None and not (first.forked if op.restates else first.closed)
        follows_input = usable and (scope.engine is None or scope.engine.forked)
        bound = first if first is not None and follows_input else current_engine(scope)
    return bound, parts, ready


def engine_for(op: OpDef, operands: list[Any], scope: Scope) -> Engine:
    return _survey(op, operands, scope)[0]


def is_idle(engine: Engine, scope: Scope) -> bool:
    """Whether the caller has nothing better to do than to run a kernel itself."""
    return not (engine.scheduler.pending or engine.scheduler.inbox or scope.no_blocking or has_event_loop())


def wait_if_blocking(values: Sequence[Value]) -> None:
    """What ``execution="blocking"`` does after a call. Under the gate that is left to ``in_order``."""
    scope = current_scope()
    # An async kernel must not block the loop that it runs on.
    if holds_gate() or scope.tracer is not None or (scope.no_blocking and scope.in_kernel()):
        return
    if values and values[0].kind.engine.settings.execution == "blocking":
        block_on(all_computed(values), None, "execution is 'blocking'", "Use another execution mode in a service.")


def in_order(engine: Engine, steps: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """Run ``steps``, which read some state, apply ops and store the results, atomically across threads."""
    make_room(engine, current_scope())
    with GATE:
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
