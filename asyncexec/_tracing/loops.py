"""Placing, running and drawing a loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._array.planner import memory_for
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .drawing import Drawing
from .placer import Action, Body, Placer
from .program import Canvas, Origin, PlannedCall, Program, Routine, Runner, Stages
from .propagation import propagate_devices
from .replay import routine_plan

PREDICATE = "the result of while_loop's cond_fn"


@dataclass(frozen=True)
class WhileLoop(Action):
    """Its operands are the state, the variables that it assigns, and what it only reads.

    Both bodies give their next values, and the test then its predicate.
    """

    test: Body
    body: Body
    state: int  # how many operands are state
    carried: int  # and how many may change
    first_literals: frozenset[int]  # the state that starts as Python or NumPy scalars
    next_literals: frozenset[int]  # and that the body gives as such

    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        runtime = placer.runtime
        types = self._settled_types(runtime, [operand.type for operand in operands])

        def conform(placer: Placer, values: Sequence[Value], literals: frozenset[int]) -> list[Value]:
            return [
                placer.conform(value, array_type, origin, "the state of while_loop", index, index in literals)
                for index, (value, array_type) in enumerate(zip(values, types, strict=True))
            ]

        test, body = self.test.place(runtime, types), self.body.place(runtime, types)
        predicate = test.placer.predicate(test.results[-1], PREDICATE, origin)
        programs = [
            test.finish([*test.results[:-1], predicate]),
            body.finish(conform(body.placer, body.results, self.next_literals)),
        ]
        routine = _Loop(programs, self.state, self.carried)
        plan = routine_plan(runtime, "while_loop", routine, types[: self.carried])
        return placer.emit(plan, conform(placer, operands, self.first_literals), origin, routine)[:-1]

    def _settled_types(self, runtime: Runtime, first: list[ArrayType]) -> list[ArrayType]:
        """Where the state lives: where the body leaves it, so that it is copied before the loop and not in it."""
        if self._after_turn(runtime, first) == first:
            return first
        start = types = self._propagated(runtime, first)
        for _ in range(2 * self.state + 1):
            types, before = self._after_turn(runtime, types), types
            if types == before:
                return types
        return start  # the body swaps its state between devices, so every turn must copy

    def _propagated(self, runtime: Runtime, first: list[ArrayType]) -> list[ArrayType]:
        drafts = [self.test.place(runtime, first), self.body.place(runtime, first)]
        loop = _Loop([draft.finish(draft.results) for draft in drafts], self.state, self.carried)
        drawing = Drawing(is_placed=False)
        exits = loop.draw_turn(drawing, [drawing.source("Placeholder", array_type) for array_type in first])
        propagate_devices(drawing.graph, lambda node: node.name not in drawing.unpinned)
        homes = {home.device.name: home for home in runtime.homes}
        types = list(first)
        for index, (name, array_type) in enumerate(zip(exits[: self.state], first, strict=False)):
            if home := homes.get(drawing.graph[name].assigned_device):
                memory = memory_for(home, array_type.dtype)
                types[index] = home.array_type(
                    array_type.shape, array_type.dtype, memory=memory, pinned=True, scalar=array_type.scalar
                )
        return types

    def _after_turn(self, runtime: Runtime, types: list[ArrayType]) -> list[ArrayType]:
        """The eager rules: pinned state stays, unless the body pins it elsewhere."""
        after = list(types)
        for index, result in enumerate(self.body.place(runtime, types).results[: self.state]):
            old, new = types[index], result.type
            home = old if index in self.next_literals or (old.pinned and not new.pinned) else new
            scalar = old.scalar and new.scalar
            after[index] = home.home.array_type(
                old.shape, old.dtype, memory=home.memory, pinned=home.pinned, scalar=scalar
            )
        return after


@dataclass(frozen=True)
class _Loop(Routine):
    programs: Sequence[Program]
    state: int
    carried: int

    def run(self, replay: Runner, values: list[Value]) -> Stages:
        test, body = self.programs
        while True:
            values = yield from replay.run(test, values)
            values = yield from replay.end_turn(values)
            predicate = values.pop()
            if predicate.failure is not None:  # the variables keep what earlier turns assigned
                return [predicate] * self.state + values[self.state : self.carried]
            if not predicate.data:
                return values[: self.carried]
            values = yield from replay.run(body, values)

    def draw(self, drawing: Canvas, inputs: list[str], step: PlannedCall) -> list[str]:
        return self.draw_turn(drawing, inputs)

    def draw_turn(self, drawing: Canvas, inputs: list[str]) -> list[str]:
        test, body = self.programs
        homes = [value.type.home for value in body.inputs]

        def add_each(op: str, names: Sequence[str], *more: str) -> list[str]:
            pairs = zip(names[: self.carried], homes, strict=False)
            return [drawing.add(op, [name, *more], home) for name, home in pairs]

        enters = [drawing.add("Enter", [name], home) for name, home in zip(inputs, homes, strict=True)]
        merges, constants = add_each("Merge", enters), enters[self.carried :]
        *tested, predicate = drawing.program(test, merges + constants)
        switches = add_each("Switch", tested, drawing.add("LoopCond", [predicate], test.results[-1].type.home))
        results = drawing.program(body, switches + constants)
        for merge, name in zip(merges, add_each("NextIteration", results), strict=True):
            drawing.graph[merge].inputs += (name,)
        return add_each("Exit", switches)
