"""Turns what has been recorded into a plan."""

from __future__ import annotations

import itertools
from typing import Any

from . import plans
from .recording import Recorder
from .values import Known, Lazy, Method


def declining_plan(recorder: Recorder) -> Any:
    """The guards that come before any real work, so that the same arguments are not traced again."""
    steps = itertools.takewhile(lambda step: step[0] not in (plans.LAUNCH, plans.ROUTINE), recorder.steps)
    return plans.Plan([(*step, ()) for step in steps], recorder.constants)


def finished_plan(recorder: Recorder, outcomes: list[Any], stack: list[Any], lines: str) -> Any:
    """After the last program, which may write, come only steps that cannot fail."""
    owners: dict[int, Known] = {}  # by register
    for value in _leaves((*outcomes, *stack)):
        known = recorder.expose(value)
        if owners.setdefault(known.register, known) is not known:
            recorder.take_view_again(known)
            owners[known.register] = known
    masks = [recorder.expose(mask) for mask in dict.fromkeys(recorder.watched_masks)]
    recorder.close_all()
    for mask in masks:
        recorder.add(plans.WATCH_MASK, -1, [mask])
    results = [_register(recorder, outcome) for outcome in reversed(outcomes)]
    kept = [_register(recorder, value) for value in stack]
    ops = recorder.large_ops + recorder.small_ops
    passes = len(recorder.groups) + recorder.routines
    description = f"{lines}, {ops} op{'s' * (ops != 1)} in {passes} pass{'es' * (passes != 1)}"
    steps = _with_last_uses(recorder, {*results, *kept})
    return plans.Plan(steps, recorder.constants, tuple(results), tuple(kept), description)


def _leaves(value: Any) -> list[Known | Lazy]:
    if type(value) is Method:
        return [value.array]
    return [leaf for item in value for leaf in _leaves(item)] if type(value) is tuple else [value]


def _register(recorder: Recorder, value: Any) -> int:
    if type(value) is Method:
        return recorder.call(getattr, recorder.expose(value.array), recorder.constant(value.name)).register
    if type(value) is not tuple:
        return recorder.expose(value).register
    result = recorder.new(None)
    recorder.steps.append((plans.PACK, result.register, tuple(_register(recorder, item) for item in value), None))
    return result.register


def _with_last_uses(recorder: Recorder, kept: set[int]) -> list[Any]:
    """An array that the plan makes is freed as soon as it can be, as it would be in Python."""
    made: set[int] = set()
    last_uses: dict[int, int] = {}
    for position, (kind, target, operands, payload) in enumerate(recorder.steps):
        if kind == plans.LAUNCH:
            operands += tuple(output[1].register for output in payload.outputs)
            made.update(operands[len(payload.builder.inputs) :])
            operands += () if payload.write is None else (payload.write[1].register,)
        elif kind == plans.ROUTINE or (kind in (plans.CALL, plans.ITEM) and not made.isdisjoint(operands)):
            made.add(target)
        last_uses.update(dict.fromkeys(operands, position))
    freed: list[list[int]] = [[] for _ in recorder.steps]
    for register in made.difference(kept).intersection(last_uses):
        freed[last_uses[register]].append(register)
    return [
        (kind, target, operands, payload.launch() if kind == plans.LAUNCH else payload, tuple(registers))
        for (kind, target, operands, payload), registers in zip(recorder.steps, freed, strict=True)
    ]
