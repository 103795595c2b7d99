"""The op behind a generator's draw, and NumPy's rules for its shape and dtype."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import types
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._base.array_spec import DType, Result, Shape, Spec, as_shape
from .._base.errors import NodeCancelledError
from .._base.op_def import OpDef
from .._ops.one_node import Pending, answers, filled, leaves, shape_of, value_of

DRAW_COST = 4
TURN = np.zeros((), bool)

_COUNTS = {"binomial", "geometric", "hypergeometric", "logseries", "negative_binomial", "poisson", "zipf"}
_COUNTS |= {"multinomial", "multivariate_hypergeometric"}
# The parameter whose last axis each sample has.
_VECTORS = {
    "dirichlet": "alpha",
    "multinomial": "pvals",
    "multivariate_hypergeometric": "colors",
    "multivariate_normal": "mean",
}
# The parameter that is picked from or rearranged. An integer there stands for a range.
POPULATIONS = {"choice": "a", "permutation": "x", "permuted": "x", "shuffle": "x"}


def is_elementwise(name: str) -> bool:
    return name not in _VECTORS and name not in POPULATIONS


def _population(name: str, call: Any) -> Shape:
    source = getattr(call, POPULATIONS[name])
    return shape_of(source) or (operator.index(value_of(source)),)


def _shape(name: str, call: Any) -> Shape:
    size = None if getattr(call, "size", None) is None else as_shape(call.size)
    if getattr(call, "out", None) is not None:
        return shape_of(call.out)
    if name == "choice":
        if not (source := shape_of(call.a)):
            return size or ()
        axis = normalize_axis_index(call.axis, len(source))
        return source[:axis] + (size or ()) + source[axis + 1 :]
    if name in POPULATIONS:
        return tuple(max(length, 0) for length in _population(name, call))
    if name in _VECTORS:
        vectors = shape_of(getattr(call, _VECTORS[name]))
        batch = np.broadcast_shapes(shape_of(getattr(call, "n", 1)), vectors[:-1])
        return (batch if size is None else size) + vectors[-1:]
    if size is not None:
        return size
    return np.broadcast_shapes(*map(shape_of, vars(call).values()))


def _dtype(name: str, call: Any) -> DType:
    if name not in POPULATIONS:
        default = np.int64 if name in _COUNTS or name == "integers" else float
        return np.dtype(getattr(call, "dtype", default))
    source = getattr(call, POPULATIONS[name])
    if not shape_of(source):
        return np.dtype(np.int64)
    return source.dtype if type(source) is Pending else np.asarray(value_of(source)).dtype


def result_of(name: str, arguments: dict[str, Any]) -> Result:
    call = types.SimpleNamespace(**{"axis": 0} | arguments)
    return answers(lambda: _shape(name, call), None)[0], answers(lambda: _dtype(name, call), None)[0]


def cost_of(name: str, arguments: dict[str, Any]) -> float:
    call = types.SimpleNamespace(**{"axis": 0} | arguments)
    shapes = answers(lambda: [_shape(name, call), *map(shape_of, leaves([*arguments.values()]))], None)
    if name in POPULATIONS and (not arguments.get("replace", True) or arguments.get("p") is not None):
        shapes += answers(lambda: _population(name, call), None)
    elif name == "choice" and shapes[0] is not None:
        shapes = shapes[:1]
    return math.inf if None in shapes else DRAW_COST * max(map(math.prod, shapes))


def written_by(name: str, arguments: dict[str, Any]) -> str | None:
    """The parameter that the draw changes."""
    return "x" if name == "shuffle" else None if arguments.get("out") is None else "out"


@functools.cache
def draw_op(name: str) -> OpDef:
    """Its operands: the turn of the draw before it, NumPy's generator, and the arrays. It gives its turn and a result.

    It is tolerant, so that no group cancels it, and so that it keeps its place in the order if an input fails.
    """

    def kernel(turn: Any, generator: Any, *operands: Any, arguments: dict[str, Any]) -> tuple[Any, Any]:
        if any(operand is None for operand in operands):
            raise NodeCancelledError("nothing was drawn, since an input failed")  # the cause has its own report
        given = filled(arguments, iter(operands))
        if written := written_by(name, given):
            given[written] = given[written].copy(order="K")
        result = getattr(generator, name)(**given)
        if written:
            return TURN.copy(), given[written]
        return TURN.copy(), np.asarray(result)[()] if type(result) in (bool, int, float) else result

    def seen(specs: tuple[Spec, ...], arguments: dict[str, Any]) -> Any:
        return filled(arguments, map(Pending, specs[2:]))

    def infer(*specs: Spec, arguments: dict[str, Any]) -> list[Result]:
        return [(TURN.shape, TURN.dtype), result_of(name, seen(specs, arguments))]

    def cost(*specs: Spec, arguments: dict[str, Any]) -> float:
        return cost_of(name, seen(specs, arguments))

    return OpDef(f"random.{name}", kernel, infer, 2, infer, cost=cost, pure=False, host_only=True, tolerant=True)


def _last(*specs: Spec) -> Result:
    return specs[-1][:2]


def _rewind(turn: Any, generator: Any, state: Any) -> list[Any]:
    generator.bit_generator.state = state
    return [TURN.copy(), TURN.copy()]


# What the caller gets of a draw. It can be cancelled, which the draw cannot, and it fails with an input's own error.
DELIVER = OpDef("random", lambda *operands: operands[-1], _last, None, _last, cost=0, host_only=True)
# The same, for a caller who expects NumPy to refuse a parameter. A draw that is merely discarded does not wait.
DELIVER_OR_RAISE = dataclasses.replace(DELIVER, raises=(ValueError,))
REWIND = OpDef(
    "random.seed", _rewind, lambda *specs: [(TURN.shape, TURN.dtype)] * 2, 2, pure=False, host_only=True, tolerant=True
)
