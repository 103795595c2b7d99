"""``clip`` and ``round``: elementwise, but no ufuncs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.table import implements
from .._base.array_spec import Result, Shape, Spec
from .._base.op_def import Attrs, Blockwise, OpDef
from .._fusion.program import CLIP, ROUND
from .definitions import NO_VALUE, call_with_out, define, dtypes_alone, probed
from .elementwise import check_integers
from .inference import broadcast


def _clipped_shape(*specs: Spec, **attrs: Any) -> Shape:
    return broadcast(*(spec.shape for spec in specs))


@functools.cache
def _clip_op(lower: bool, upper: bool) -> OpDef:
    def kernel(array: Any, *bounds: Any, **attrs: Any) -> Any:
        return np.clip(array, bounds[0] if lower else None, bounds[-1] if upper else None, **attrs)

    def blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
        # NumPy has another loop for scalar bounds, and a block can make a broadcast bound look like one.
        if attrs or result[1] is None or any(spec.shape for spec in specs[1:]):
            return None
        return Blockwise(CLIP, result[1], (lower, upper))

    infer = probed(kernel, _clipped_shape)
    check = functools.partial(check_integers, kernel)
    return OpDef("clip", kernel, infer, None, dtypes_alone(infer), check, cost=2, fusion=blockwise)


@implements(np.clip)
def clip(a: Any, a_min: Any = NO_VALUE, a_max: Any = NO_VALUE, out: Any = None, **options: Any) -> Any:
    if a_min is NO_VALUE and a_max is NO_VALUE:
        a_min, a_max = options.pop("min", None), options.pop("max", None)
    if a_min is NO_VALUE or a_max is NO_VALUE or options.keys() & {"min", "max", "where"}:
        return NotImplemented
    bounds = [bound for bound in (a_min, a_max) if bound is not None]
    return call_with_out(_clip_op(a_min is not None, a_max is not None), out, a, *bounds, **options)


def _round_blockwise(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    return Blockwise(ROUND, specs[0].dtype, tuple(attrs.values())) if set(attrs) <= {"decimals"} else None


implements(np.around)(define(np.round, probed(np.round), cost=3, fusion=_round_blockwise))
