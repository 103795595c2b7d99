"""What tracing makes: planned steps on symbols, ready to replay."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .._base.call_site import Site, file_and_line
from .._base.errors import PlacementWarning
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
    """Stands for a value of each later call. Any wait for it raises."""
    value = Value(next_node_id(), array_type)
    value.failure = _NO_DATA
    return value


def is_symbol(value: Value) -> bool:
    return value.failure is _NO_DATA


class Origin(NamedTuple):
    """Where a traced call was made, and what was in force there."""

    scope: Scope  # only its request and policy
    site: Site
    module: dict[str, Any]
    # Context variables that the traced code had set by then, as np.errstate does.
    context: tuple[tuple[ContextVar[Any], Any], ...]

    def warn(self, text: str) -> None:
        registry = self.module.setdefault("__warningregistry__", {})
        name = self.module.get("__name__", "<string>")
        warnings.warn_explicit(text, PlacementWarning, *file_and_line(self.site), name, registry)


class Runner(Protocol):
    """What a routine needs in order to run."""

    def run(self, program: Program, values: list[Value]) -> Stages: ...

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


class PlannedCall(NamedTuple):
    plan: Plan
    operands: Sequence[Any]  # symbols and literals
    outputs: Sequence[Value]
    origin: Origin
    routine: Routine | None = None


@dataclass(frozen=True)
class Program:
    inputs: Sequence[Value]
    steps: Sequence[PlannedCall]
    results: Sequence[Value]
    # For each step, the symbols that no later one reads.
    spent: Sequence[Sequence[Value]]
    unused: frozenset[Value]  # among the inputs

    @classmethod
    def of(cls, inputs: Sequence[Value], steps: Sequence[PlannedCall], results: Sequence[Value]) -> Program:
        """Leaves out the pure steps that no result needs."""
        needed = set(results)
        kept, spent = [], []
        for step in reversed(steps):
            if not step.plan.op.pure or not needed.isdisjoint(step.outputs):
                read = [operand for operand in step.operands if type(operand) is Value]
                kept.append(step)
                spent.append(tuple({*read, *step.outputs} - needed))
                needed.update(read)
        return cls(inputs, kept[::-1], results, spent[::-1], frozenset(inputs) - needed)

    @property
    def pure(self) -> bool:
        return all(step.plan.op.pure for step in self.steps)

    def warnings(self) -> Iterator[tuple[Origin, str]]:
        """Those of the WARN policy."""
        for step in self.steps:
            yield from ((step.origin, text) for text in step.plan.warnings)
            for program in step.routine.programs if step.routine else ():
                yield from program.warnings()
