"""Checking that a loop's callables make the same calls each time, since every turn replays one trace of them."""

from __future__ import annotations

import contextlib
import functools
import gc
import pickle
import random
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._base import trees
from .._scheduler.node import Value, next_node_id
from .program import PlannedCall
from .tracer import Tracer

T = TypeVar("T")

# A generator that has moved in so many runs in a row was drawn from by the code, and not by another thread.
_MOST_RUNS = 5
# How many objects near a callable are looked at for generators. A draw from any other shows in the constants.
_MOST_OBJECTS = 500
_CONSTANTS = (int, float, complex, str, bytes, slice, np.generic, np.ndarray)


def trace_repeatable(
    outer: Tracer, what: str, fn: Callable[..., Any], code: Callable[[Tracer], tuple[T, list[Value]]]
) -> tuple[Tracer, T, list[Value]]:
    """Trace ``code``, which calls ``fn`` and gives anything and the symbols of its results. Gives the tracer too."""
    start = next_node_id()

    def run() -> tuple[Tracer, T, list[Value]]:
        tracer = Tracer(outer.runtime, what, outer)
        result, symbols = tracer.run(functools.partial(code, tracer))
        return tracer, result, symbols

    first = run()
    generators = _generators_near(fn)
    for _ in range(_MOST_RUNS - 1):
        before = [*map(_state_of, generators)]
        again = run()
        if not _are_alike(first[0], first[2], again[0], again[2], start):
            break
        if [*map(_state_of, generators)] == before:
            return first
    raise TypeError(
        f"{what} draws random numbers, or otherwise differs from one call to the next, but every turn would repeat "
        "its first call. Draw from a generator of asyncexec.numpy.random.default_rng(), and keep what changes in the "
        "loop's state or in an ae.Variable."
    )


def _are_alike(one: Tracer, results: list[Value], other: Tracer, other_results: list[Value], start: int) -> bool:
    bodies = one.body((), results), other.body((), other_results)
    outlines = [_outline(body.steps, body.results) for body in bodies]
    if outlines[0] != outlines[1] or len(one.captured) != len(other.captured):
        return False
    for old, new in zip(one.captured, other.captured, strict=True):
        are_here = all(value.data is not None and value.type.in_host_memory for value in (old, new))
        is_made_inside = new.node_id > start and old is not new
        if are_here and is_made_inside and old.data.tobytes() != new.data.tobytes():
            return False
    return True


def _outline(steps: Sequence[PlannedCall], results: Sequence[Value]) -> list[Any]:
    """The ops, how they are connected, and their constants. Functions and other objects may be made anew."""
    numbers: dict[Value, int] = {}

    def of(item: Any) -> Any:
        if type(item) is Value:
            return numbers.setdefault(item, len(numbers))
        found = trees.find(item, _CONSTANTS, trees.is_dataclass)
        return [each.tobytes() if isinstance(each, np.ndarray | np.generic) else repr(each) for each in found]

    outline: list[Any] = []
    for step in steps:
        outline.append([step.plan.op.name, *map(of, (dict(step.plan.attrs), *step.operands, *step.outputs))])
        for program in step.routine.programs if step.routine else ():
            outline.append(_outline(program.steps, program.results))
    return [*outline, *map(of, results)]


def _generators_near(fn: Callable[..., Any]) -> list[Any]:
    """The global ones, and those that ``fn`` can reach in a few steps. A coin may fall the same way twice."""
    numpy_random = sys.modules.get("numpy.random")
    kinds = (random.Random,) if numpy_random is None else (random.Random, numpy_random.BitGenerator)
    found: list[Any] = [random] if numpy_random is None else [random, numpy_random.get_bit_generator()]
    queue, seen = [fn], {id(fn)}
    for item in queue:  # grows as it goes
        if issubclass(type(item), kinds):
            found.append(item)
            continue
        for other in _reached_from(item)[: _MOST_OBJECTS - len(queue)]:
            if id(other) not in seen and not issubclass(type(other), (type, types.ModuleType, *_CONSTANTS)):
                seen.add(id(other))
                queue.append(other)
    return found


def _reached_from(item: Any) -> list[Any]:
    if str(type(item).__module__).startswith("asyncexec"):  # its own generators draw anew on each turn
        return [getattr(item, "__wrapped__", None)]
    if type(item) is not types.FunctionType:
        return gc.get_referents(item)
    return [
        item.__closure__,
        item.__defaults__,
        item.__kwdefaults__,
        *map(item.__globals__.get, item.__code__.co_names),
    ]


def _state_of(generator: Any) -> object:
    with contextlib.suppress(NotImplementedError):  # SystemRandom has none
        return generator.getstate() if hasattr(generator, "getstate") else pickle.dumps(generator.state)
    return None
