"""Interpolation and convolution in one dimension."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.table import implements
from .._base.array_spec import Shape, Spec
from .inference import numpy_op
from .outputs import call_or_write


def _interp_shape(points: Shape, xs: Shape, ys: Shape, **attrs: Any) -> Shape:
    if xs != ys:
        raise ValueError("fp and xp are not of the same length.")
    return points


INTERP = numpy_op("interp", np.interp, _interp_shape, cost=16)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    return call_or_write(INTERP, None, x, xp, fp, left=left, right=right, period=period)


def _sliding_shape(first: Shape, second: Shape, *, mode: Any) -> Shape:
    shorter, longer = sorted((math.prod(first), math.prod(second)))
    # Of two pairs, "valid" gives one element, "same" two and "full" three, however the mode is spelled.
    extra = len(np.correlate([1, 1], [1, 1], mode)) - 2
    return (longer + extra * (shorter - 1),)


def _sliding_cost(first: Spec, second: Spec, **attrs: Any) -> float:
    return math.prod(first.shape) * math.prod(second.shape) + 8 * max(math.prod(first.shape), math.prod(second.shape))


def _define_sliding(function: Callable[..., Any], default_mode: str) -> None:
    op = numpy_op(function.__name__, function, _sliding_shape, cost=_sliding_cost, scalar_result=False)
    implements(function)(lambda a, v, mode=default_mode: call_or_write(op, None, a, v, mode=mode))


_define_sliding(np.convolve, "full")
_define_sliding(np.correlate, "valid")
