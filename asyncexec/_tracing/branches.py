"""Placing, running and drawing a branch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._runtime.plan import ArrayType
from .._scheduler.node import Value
from .placer import Action, Body, Placer
from .program import Canvas, Origin, PlannedCall, Program, Routine, Runner, Stages
from .replay import routine_plan

PREDICATE = "the predicate of cond"


@dataclass(frozen=True)
class Cond(Action):
    """Its operands are the inputs that both bodies take, and then the predicate."""

    bodies: Sequence[Body]  # the true one first
    literals: Sequence[frozenset[int]]  # for each, the results that were Python or NumPy scalars

    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        *inputs, predicate = operands
        drafts = [body.place(placer.runtime, [value.type for value in inputs]) for body in self.bodies]
        pairs = zip(*(draft.results for draft in drafts), strict=True)
        types = [self._merged(index, [result.type for result in pair]) for index, pair in enumerate(pairs)]
        programs = [
            draft.finish(
                [
                    draft.placer.conform(result, types[index], origin, "the merge of cond", index, index in literals)
                    for index, result in enumerate(draft.results)
                ]
            )
            for draft, literals in zip(drafts, self.literals, strict=True)
        ]
        routine = _Branch(programs)
        given = [*inputs, placer.predicate(predicate, PREDICATE, origin)]
        return placer.emit(routine_plan(placer.runtime, "cond", routine, types), given, origin, routine)[:-1]

    def _merged(self, index: int, types: list[ArrayType]) -> ArrayType:
        """A result's device is known at the call, so where the branches disagree one of them copies."""

        def claim(side: int) -> tuple[bool, ...]:
            return index not in self.literals[side], types[side].pinned, not types[side].in_host_memory

        chosen = types[max((0, 1), key=claim)]
        one, other = types
        return chosen.home.array_type(
            None if other.shape is None else one.shape,
            None if other.dtype is None else one.dtype,
            memory=chosen.memory,
            pinned=chosen.pinned,
            scalar=one.scalar and other.scalar,
        )


@dataclass(frozen=True)
class _Branch(Routine):
    programs: Sequence[Program]

    def run(self, replay: Runner, values: list[Value]) -> Stages:
        predicate = values.pop()
        if predicate.failure is not None:
            return [predicate] * len(self.programs[0].results)
        return (yield from replay.run(self.programs[0 if predicate.data else 1], values))

    def draw(self, drawing: Canvas, inputs: list[str], step: PlannedCall) -> list[str]:
        *given, predicate = inputs
        switches = [
            drawing.add("Switch", [name, predicate], value.type.home)
            for name, value in zip(given, step.operands, strict=False)
        ]
        results = [drawing.program(program, switches) for program in self.programs]
        return [
            drawing.add("Merge", pair, array_type.home)
            for *pair, array_type in zip(*results, step.plan.types[:-1], strict=True)
        ]
