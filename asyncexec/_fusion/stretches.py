"""Orders a program's steps so that the exact ones come together, in as few stretches as can be."""

from __future__ import annotations

from collections.abc import Collection

from .llvm_ir import is_exact
from .steps import GENERATED, Lowered, Step


def gather_stretches(lowered: Lowered, varying: Collection[int]) -> list[Step]:
    """The steps, with each stretch as one whose ``function`` is its steps. ``varying`` values change along a row.

    A step is put as late as it can be, so that few values wait in memory while NumPy's loops run. One that gives a
    single element for each row stays NumPy's, or it would be done for every column.
    """
    ordered: list[Step] = []  # from the last
    needed = set(lowered.outputs)
    left, exact = lowered.steps[::-1], True
    while left:
        taken: list[Step] = []
        waiting: list[Step] = []
        awaited: set[int] = set()
        for step in left:
            if step.results[0] not in awaited and exact == (
                step.results[0] in varying and is_exact(step, lowered.dtypes)
            ):
                taken.append(step)
            else:
                waiting.append(step)
                awaited.update(step.operands)
        ordered += [_as_one_step(taken[::-1], needed)] if exact and taken else taken
        needed.update(value for step in taken for value in step.operands)
        left, exact = waiting, not exact
    return ordered[::-1]


def _as_one_step(steps: list[Step], needed: set[int]) -> Step:
    computed = [step.results[0] for step in steps]
    operands = sorted({value for step in steps for value in step.operands}.difference(computed))
    # Steps whose results nobody reads still run, for their flags.
    results = [value for value in computed if value in needed] or computed[-1:]
    return Step(GENERATED, tuple(steps), tuple(operands), tuple(results), steps[0].instruction, "generated")
