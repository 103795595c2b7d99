"""Planning traced calls by the eager rules. A loop's body is planned again when its state moves to another device."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._array.apply import plan_for
from .._array.planner import memory_for
from .._array.transfers import IDENTITY
from .._base.array_spec import DType, Shape, describe
from .._base.call_site import site_text
from .._base.device_spec import Device, DeviceSpec
from .._base.op_def import NO_ATTRS, Attrs, OpDef
from .._placement.policy import judge_copy
from .._placement.rules import find_requested
from .._runtime.plan import ArrayType, DeviceState, Plan
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .program import Origin, PlannedCall, Program, Routine, symbol


class Placer:
    """Collects the steps of one program."""

    def __init__(self, runtime: Runtime, steps: Sequence[PlannedCall] = ()) -> None:
        self.runtime = runtime
        self.steps = list(steps)

    def emit(self, plan: Plan, operands: list[Any], origin: Origin, routine: Routine | None = None) -> list[Value]:
        outputs = [symbol(array_type) for array_type in plan.types]
        self.steps.append(PlannedCall(plan, operands, outputs, origin, routine))
        return outputs

    def apply(self, op: OpDef, operands: list[Any], attrs: Attrs, origin: Origin) -> PlannedCall:
        plan = plan_for(self.runtime, op, operands, attrs, origin.scope)
        if plan.check is not None:
            plan.check(operands)
        step = PlannedCall(plan, operands, [symbol(array_type) for array_type in plan.types], origin, None)
        self.steps.append(step)
        return step

    def place_again(
        self, calls: Sequence[UnplannedCall | PlannedCall], renamed: dict[Value, Value]
    ) -> list[UnplannedCall | PlannedCall]:
        """Plan the calls for the symbols that ``renamed`` gives, and add their results to it."""
        placed: list[UnplannedCall | PlannedCall] = []
        for call in calls:
            given = [renamed[operand] if type(operand) is Value else operand for operand in call.operands]
            try:
                if isinstance(call, UnplannedCall):
                    placed.append(
                        UnplannedCall(call.action, given, call.action.place(self, given, call.origin), call.origin)
                    )
                else:
                    placed.append(self.apply(call.plan.op, given, call.plan.attrs, call.origin))
            except Exception as error:
                where = site_text(call.origin.site)
                error.add_note(
                    f"asyncexec: once its inputs had moved, as a loop's state may, in the op called at {where}"
                )
                raise
            renamed.update(zip(call.outputs, placed[-1].outputs, strict=True))
        return placed

    def move(self, value: Value, home: DeviceState, origin: Origin, warning: str | None = None) -> Value:
        """An explicit copy."""
        array_type = value.type
        memory = memory_for(home, array_type.dtype)
        result = home.array_type(
            array_type.shape, array_type.dtype, memory=memory, pinned=True, scalar=array_type.scalar
        )
        plan = Plan(IDENTITY, NO_ATTRS, home, home.pool, IDENTITY.kernel, (result,))
        plan.copies = () if memory is array_type.memory else ((0, memory),)
        plan.warnings = () if warning is None else (warning,)
        plan.may_inline = home is self.runtime.host and not plan.copies
        plan.cost = 0
        return self.emit(plan, [value], origin)[0]

    def conform(
        self, value: Value, array_type: ArrayType, origin: Origin, name: str, index: int, is_literal: bool
    ) -> Value:
        """Bring a branch's result or a loop's state into the memory that ``kind`` says, if the policy allows."""
        source = value.type
        if source.memory is array_type.memory:
            return value
        warning = None
        if not is_literal:
            policy = self.runtime.settings.policy if origin.scope.policy is None else origin.scope.policy
            spec = (source.shape, source.dtype)
            warning = judge_copy(
                policy, name, array_type.home.device, index, spec, source.memory.device, array_type.memory.device
            )
        return self.move(value, array_type.memory, origin, warning)

    def predicate(self, value: Value, what: str, origin: Origin) -> Value:
        """The predicate on the host. Reading it is a wait, whose copy no policy refuses."""
        array_type, host = value.type, self.runtime.host
        if array_type.known and array_type.in_host_memory:
            return value
        if array_type.known:
            return self.move(value, host, origin)

        def kernel(data: Any) -> Any:
            check_predicate(what, data.shape, data.dtype)
            return data

        result = host.array_type((), np.dtype(bool))
        op = OpDef("predicate", kernel, lambda spec: (result.shape, result.dtype))
        plan = Plan(op, NO_ATTRS, host, host.pool, kernel, (result,))
        plan.copies = () if array_type.in_host_memory else ((0, host),)
        return self.emit(plan, [value], origin)[0]


def check_predicate(what: str, shape: Shape | None, dtype: DType | None) -> None:
    if shape or (dtype is not None and dtype.kind != "b"):
        remedy = "Reduce it with any() or all()." if shape else "Compare it with something, as in x != 0."
        raise TypeError(f"{what} must be a boolean scalar, but it is {describe(shape, dtype)}. {remedy}")


class Action(abc.ABC):
    """What a traced call does, apart from where. An op needs none, since its step says it all."""

    @abc.abstractmethod
    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        """Add its steps for operands of these types, and give its results."""


@dataclass(frozen=True)
class Move(Action):
    request: DeviceSpec
    name: str
    otherwise_to_host: bool

    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        runtime, dtype = placer.runtime, operands[0].type.dtype

        def holds(device: Device) -> bool:
            return memory_for(runtime.home_of[device], dtype).driver.can_hold(dtype)

        device = find_requested(
            self.name, [dtype], runtime.devices, holds, self.request, runtime.settings.soft_placement
        )
        if device is None and not self.otherwise_to_host:
            return list(operands)
        return [placer.move(operands[0], runtime.host if device is None else runtime.home_of[device], origin)]


class UnplannedCall(NamedTuple):
    action: Action
    operands: Sequence[Any]
    outputs: Sequence[Value]
    origin: Origin


class Draft(NamedTuple):
    """A program whose results may still be moved."""

    inputs: Sequence[Value]
    placer: Placer
    results: Sequence[Value]

    def finish(self, results: Sequence[Value]) -> Program:
        return Program(self.inputs, self.placer.steps, results)


class Body(NamedTuple):
    """A traced callable, with the steps that it had for the types of its own inputs."""

    runtime: Runtime
    inputs: Sequence[Value]
    calls: Sequence[UnplannedCall | PlannedCall]
    steps: Sequence[PlannedCall]
    results: Sequence[Value]

    def place(self, runtime: Runtime, types: Sequence[ArrayType]) -> Draft:
        if runtime is self.runtime and [value.type for value in self.inputs] == list(types):
            return Draft(self.inputs, Placer(runtime, self.steps), self.results)
        placer = Placer(runtime)
        inputs = [symbol(array_type) for array_type in types]
        renamed = dict(zip(self.inputs, inputs, strict=True))
        placer.place_again(self.calls, renamed)
        return Draft(inputs, placer, [renamed[result] for result in self.results])
