"""Planning traced calls by the eager rules. A loop's body is planned again when its state moves to another device."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.node import Value
from .._dispatch.keys import NoKeyError, key_of, literal_key
from .._dispatch.planner import make_plan, memory_for
from .._dispatch.transfers import IDENTITY
from .._placement.policy import judge_copy
from .._placement.rules import find_requested
from .._runtime.engine import Engine
from .._runtime.plan import Kind, Place, Plan
from .._vocabulary.array_spec import DType, Shape, describe
from .._vocabulary.call_site import site_text
from .._vocabulary.device_spec import Device, DeviceSpec
from .._vocabulary.op_def import NO_ATTRS, Attrs, OpDef
from .program import Origin, Program, Routine, Step, symbol


class Placer:
    """Collects the steps of one program."""

    def __init__(self, engine: Engine, steps: Sequence[Step] = ()) -> None:
        self.engine = engine
        self.steps = list(steps)

    def emit(self, plan: Plan, operands: Sequence[Any], origin: Origin, routine: Routine | None = None) -> list[Value]:
        outputs = [symbol(kind) for kind in plan.kinds]
        self.steps.append(Step(plan, tuple(operands), tuple(outputs), origin, routine))
        return outputs

    def move(self, value: Value, place: Place, origin: Origin, warning: str | None = None) -> Value:
        """An explicit copy."""
        kind = value.kind
        memory = memory_for(place, kind.dtype)
        result = place.kind(kind.shape, kind.dtype, memory=memory, pinned=True, scalar=kind.scalar)
        plan = Plan(IDENTITY, NO_ATTRS, place, place.lane, IDENTITY.kernel, (result,))
        plan.copies = () if memory is kind.memory else ((0, memory),)
        plan.warnings = () if warning is None else (warning,)
        plan.may_inline = place is self.engine.host and not plan.copies
        return self.emit(plan, [value], origin)[0]

    def conform(self, value: Value, kind: Kind, origin: Origin, name: str, index: int, is_literal: bool) -> Value:
        """Bring a branch's result or a loop's state into the memory that ``kind`` says, if the policy allows."""
        source = value.kind
        if source.memory is kind.memory:
            return value
        warning = None
        if not is_literal:
            policy = self.engine.settings.policy if origin.scope.policy is None else origin.scope.policy
            spec = (source.shape, source.dtype)
            warning = judge_copy(policy, name, kind.place.device, index, spec, source.memory.device, kind.memory.device)
        return self.move(value, kind.memory, origin, warning)

    def predicate(self, value: Value, what: str, origin: Origin) -> Value:
        """The predicate on the host. Reading it is a wait, whose copy no policy refuses."""
        kind, host = value.kind, self.engine.host
        if kind.known and kind.in_host_memory:
            return value
        if kind.known:
            return self.move(value, host, origin)

        def kernel(data: Any) -> Any:
            check_predicate(what, data.shape, data.dtype)
            return data

        result = host.kind((), np.dtype(bool))
        op = OpDef("predicate", kernel, lambda spec: (result.shape, result.dtype))
        copies = () if kind.in_host_memory else ((0, host),)
        return self.emit(Plan(op, NO_ATTRS, host, host.lane, kernel, (result,), copies=copies), [value], origin)[0]


def check_predicate(what: str, shape: Shape | None, dtype: DType | None) -> None:
    if shape or (dtype is not None and dtype.kind != "b"):
        remedy = "Reduce it with any() or all()." if shape else "Compare it with something, as in x != 0."
        raise TypeError(f"{what} must be a boolean scalar, but it is {describe(shape, dtype)}. {remedy}")


class Action(abc.ABC):
    """What a traced call does, apart from where."""

    @abc.abstractmethod
    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        """Add its steps for operands of these kinds, and give its results."""


@dataclass(frozen=True)
class Apply(Action):
    op: OpDef
    attrs: Attrs

    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        plan = self._plan(placer.engine, operands, origin)
        if plan.check is not None:
            plan.check(operands)
        return placer.emit(plan, operands, origin)

    def _plan(self, engine: Engine, operands: list[Any], origin: Origin) -> Plan:
        # Cached, since cond and while_loop outside a function trace at every call.
        op = self.op
        kinds = [item.kind if type(item) is Value else literal_key(item, op.by_value) for item in operands]
        try:
            key = (Apply, op, origin.scope.rules, key_of(dict(self.attrs)), *kinds)
        except NoKeyError:
            return make_plan(engine, op, operands, self.attrs, origin.scope)
        plan = engine.plans.get(key)
        if plan is None:
            engine.remember(key, plan := make_plan(engine, op, operands, self.attrs, origin.scope))
        return plan


@dataclass(frozen=True)
class Move(Action):
    request: DeviceSpec
    name: str
    otherwise_to_host: bool

    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        engine, dtype = placer.engine, operands[0].kind.dtype

        def holds(device: Device) -> bool:
            return memory_for(engine.place_of[device], dtype).driver.can_hold(dtype)

        device = find_requested(self.name, [dtype], engine.devices, holds, self.request, engine.settings.soft_placement)
        if device is None and not self.otherwise_to_host:
            return list(operands)
        return [placer.move(operands[0], engine.host if device is None else engine.place_of[device], origin)]


class Call(NamedTuple):
    action: Action
    operands: Sequence[Any]
    results: Sequence[Value]
    origin: Origin


class Draft(NamedTuple):
    """A program whose results may still be moved."""

    inputs: Sequence[Value]
    placer: Placer
    results: Sequence[Value]

    def finish(self, results: Sequence[Value]) -> Program:
        return Program.of(self.inputs, self.placer.steps, results)


class Body(NamedTuple):
    """A traced callable, with the steps that it had for the kinds of its own inputs."""

    inputs: Sequence[Value]
    calls: Sequence[Call]
    steps: Sequence[Step]
    results: Sequence[Value]

    def place(self, engine: Engine, kinds: Sequence[Kind]) -> Draft:
        if all(value.kind is kind for value, kind in zip(self.inputs, kinds, strict=True)):
            return Draft(self.inputs, Placer(engine, self.steps), self.results)
        placer = Placer(engine)
        inputs = [symbol(kind) for kind in kinds]
        renamed = dict(zip(self.inputs, inputs, strict=True))
        for action, operands, results, origin in self.calls:
            given = [renamed[operand] if type(operand) is Value else operand for operand in operands]
            try:
                renamed.update(zip(results, action.place(placer, given, origin), strict=True))
            except Exception as error:
                error.add_note(f"asyncexec: from a loop's second turn on, in the op called at {site_text(origin.site)}")
                raise
        return Draft(inputs, placer, [renamed[result] for result in self.results])
