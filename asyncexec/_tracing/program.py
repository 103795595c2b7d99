"""What tracing makes: planned steps on symbols, ready to replay."""

from __future__ import annotations

import abc
from collections.abc import Generator, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from .._base.call_site import Site
from .._base.environment import Environment, with_float_mode_of
from .._placement.scope import Scope
from .._runtime.plan import ArrayType, DeviceState, Plan
from .._scheduler.failure import Failure
from .._scheduler.node import Value, next_node_id
from .graph import Graph

# Yields values to wait for, is sent them back settled, and gives its results. Whoever is handed a list empties it, so
# that nothing but the scheduler holds an array between two stages.
Stages = Generator[list[Value], list[Value], list[Value]]

_NO_DATA = Failure(
    TypeError(
        "a traced value has no data, so it cannot be waited for, converted or used after its trace. Return it and "
        "wait outside, branch on it with ae.cond, loop on it with ae.while_loop, or pass it to ae.submit."
    )
)
_NO_DATA.retrieved = True


def symbol(array_type: ArrayType) -> Value:
    """Names a value within a program."""
    value = Value(next_node_id(), array_type)
    value.failure = _NO_DATA
    return value


def stand_in(original: Value) -> Value:
    """What traced code gets for a symbol, whose id it shares. Any wait for it raises.

    No program holds it, so it is alive after the trace only if the code has kept it.
    """
    value = Value(original.node_id, original.type)
    value.failure = _NO_DATA
    return value


def is_symbol(value: Value) -> bool:
    """Or a stand-in."""
    return value.failure is _NO_DATA


class Origin:
    """Where a traced call was made, and what was in force there."""

    __slots__ = ("context", "expects_error", "has_own_filters", "scope", "site")

    def __init__(
        self, scope: Scope, site: Site, has_own_filters: bool, context: tuple[tuple[ContextVar[Any], Any], ...]
    ) -> None:
        self.scope = scope  # only its request and policy
        self.site = site
        self.has_own_filters = has_own_filters  # the traced code had changed the warning filters by then
        self.context = context  # the variables that it had set, as np.errstate does
        self.expects_error = False  # the traced code would catch the op's error, or called it only for that

    def site_in(self, environment: Environment) -> Site:
        """For a call of the function that is made in ``environment``."""
        code, offset, module, own = self.site
        if own is environment:
            return self.site
        return code, offset, module, with_float_mode_of(own, environment) if self.has_own_filters else environment


class Runner(Protocol):
    """What a routine needs in order to run."""

    def run(self, program: Program, values: list[Value]) -> Stages: ...

    def run_checked(self, program: Program, values: list[Value], count: int, checks_results: bool) -> Stages: ...

    def end_turn(self, values: list[Value]) -> Stages: ...


class Canvas(Protocol):
    """What a routine needs in order to draw itself."""

    graph: Graph

    def add(self, op: str, inputs: Sequence[str], home: DeviceState) -> str: ...

    def program(self, program: Program, inputs: Sequence[str]) -> list[str]: ...


class Routine(abc.ABC):
    """What a node with stages does: a function's body, a branch or a loop."""

    programs: Sequence[Program]

    @abc.abstractmethod
    def run(self, replay: Runner, values: list[Value]) -> Stages: ...

    @abc.abstractmethod
    def draw(self, drawing: Canvas, inputs: list[str], step: PlannedCall) -> list[str]:
        """Add its nodes, and give those of its results."""


class PlannedCall:
    __slots__ = ("operands", "origin", "outputs", "plan", "routine")

    def __init__(
        self, plan: Plan, operands: list[Any], outputs: list[Value], origin: Origin, routine: Routine | None
    ) -> None:
        self.plan = plan
        self.operands = operands  # symbols and literals
        self.outputs = outputs
        self.origin = origin
        self.routine = routine

    def expects_error(self) -> bool:
        if self.routine is None:
            return self.origin.expects_error
        return True in [program.expects_error for program in self.routine.programs]

    def has_effect(self) -> bool:
        """It runs even if nothing needs its results, and its failure is that of the whole call."""
        return not self.plan.pure or self.expects_error()


class Program:
    """Steps from inputs to results. It leaves out the pure steps that no result needs."""

    __slots__ = ("errors", "expects_error", "inputs", "pure", "results", "spent", "steps", "unused", "warnings")

    def __init__(self, inputs: Sequence[Value], steps: Sequence[PlannedCall], results: Sequence[Value]) -> None:
        self.inputs, self.results = inputs, results
        self.steps: list[PlannedCall] = []
        self.spent: list[list[Value]] = []  # for each step, the symbols that no later one reads
        self.warnings: list[tuple[Origin, str]] = []  # those of the WARN policy
        self.pure = True
        self.errors: set[type[BaseException]] = set()  # what the data can make its built-in ops raise
        self.expects_error = False
        needed = set(results)
        for step in reversed(steps):
            self._keep_if_needed(step, needed)
        self.steps.reverse()
        self.spent.reverse()
        self.warnings.reverse()
        self.unused = frozenset(inputs) - needed

    def _keep_if_needed(self, step: PlannedCall, needed: set[Value]) -> None:
        spent = [output for output in step.outputs if output not in needed]
        if len(spent) == len(step.outputs) and not step.has_effect():
            return
        for operand in step.operands:
            if type(operand) is Value and operand not in needed:
                needed.add(operand)
                spent.append(operand)
        self.steps.append(step)
        self.spent.append(spent)
        self.pure = self.pure and step.plan.pure
        self.expects_error = self.expects_error or step.expects_error()
        if step.plan.raises:
            self.errors.update(step.plan.raises)
        if step.routine is not None:
            for program in reversed(step.routine.programs):
                self.warnings += reversed(program.warnings)
                self.errors |= program.errors
        if step.plan.warnings:
            self.warnings += [(step.origin, text) for text in reversed(step.plan.warnings)]

    def set_inputs(self, inputs: list[Value]) -> None:
        """The same in another order, less any that are unused."""
        self.inputs, self.unused = inputs, self.unused.intersection(inputs)
