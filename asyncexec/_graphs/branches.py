"""Placing, running and drawing a branch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._core.node import Value
from .._runtime.plan import Kind
from .drawing import Drawing
from .placer import Action, Body, Placer
from .program import Origin, Program, Routine, Stages, Step
from .replay import Replay, routine_plan

PREDICATE = "the predicate of cond"


@dataclass(frozen=True)
class Cond(Action):
    """Its operands are the inputs that both bodies take, and then the predicate."""

    bodies: Sequence[Body]  # the true one first
    literals: Sequence[frozenset[int]]  # for each, the results that were Python or NumPy scalars

    def place(self, placer: Placer, operands: list[Any], origin: Origin) -> list[Value]:
        *inputs, predicate = operands
        drafts = [body.place(placer.engine, [value.kind for value in inputs]) for body in self.bodies]
        pairs = zip(*(draft.results for draft in drafts), strict=True)
        kinds = [self._merged(index, [result.kind for result in pair]) for index, pair in enumerate(pairs)]
        programs = [
            draft.finish(
                [
                    draft.placer.conform(result, kinds[index], origin, "the merge of cond", index, index in literals)
                    for index, result in enumerate(draft.results)
                ]
            )
            for draft, literals in zip(drafts, self.literals, strict=True)
        ]
        routine = _Branch(programs)
        given = [*inputs, placer.predicate(predicate, PREDICATE, origin)]
        return placer.emit(routine_plan(placer.engine, "cond", routine, kinds), given, origin, routine)[:-1]

    def _merged(self, index: int, kinds: list[Kind]) -> Kind:
        """A result's device is known at the call, so where the branches disagree one of them copies."""

        def claim(side: int) -> tuple[bool, ...]:
            return index not in self.literals[side], kinds[side].pinned, not kinds[side].in_host_memory

        chosen = kinds[max((0, 1), key=claim)]
        one, other = kinds
        return chosen.place.kind(
            None if other.shape is None else one.shape,
            None if other.dtype is None else one.dtype,
            memory=chosen.memory,
            pinned=chosen.pinned,
            scalar=one.scalar and other.scalar,
        )


@dataclass(frozen=True)
class _Branch(Routine):
    programs: Sequence[Program]

    def run(self, replay: Replay, values: list[Value]) -> Stages:
        predicate = values.pop()
        if predicate.failure is not None:
            return [predicate] * len(self.programs[0].results)
        return (yield from replay.run(self.programs[0 if predicate.data else 1], values))

    def draw(self, drawing: Drawing, inputs: list[str], step: Step) -> list[str]:
        *given, predicate = inputs
        switches = [
            drawing.add("Switch", [name, predicate], value.kind.place)
            for name, value in zip(given, step.operands, strict=False)
        ]
        results = [drawing.program(program, switches) for program in self.programs]
        return [
            drawing.add("Merge", pair, kind.place) for *pair, kind in zip(*results, step.plan.kinds[:-1], strict=True)
        ]
