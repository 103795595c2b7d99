"""Fourier transforms, convolution and interpolation."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._array.op import LINEAR, OUTER, SIZES
from ..._array.state import HandleState
from ..._base.array_spec import Result, Shape, Spec
from ..._base.op_def import OpDef
from ..definitions import Function, define, probed, settled, size
from ..family import Family
from ..inference import numpy_op
from ..outputs import call_or_write
from .creation import create

FAMILY = Family()

# Discrete Fourier transforms.

# How a transform changes the length of its last axis.
_SAME, _HALVES, _DOUBLES = range(3)


def _two_long(spec: Spec) -> Any:
    """A miniature will not do: the inverse of a real transform refuses an axis of length one."""
    return np.zeros([min(length, 2) for length in spec.shape], spec.dtype)


def _short(length: Any) -> Any:
    return None if length is None else min(operator.index(length), 2)


def _result_length(change: int, given: int, n: Any) -> int:
    if n is None:
        n = 2 * (given - 1) if change == _DOUBLES else given
    return int(n // 2 + 1 if change == _HALVES else n)


def _define_transform(function: Function, probe: Function, shape: Function) -> None:
    def cost(spec: Spec, **attrs: Any) -> float:
        elements = max(size(spec), math.prod(shape(spec, **attrs)))
        return 2 * elements * math.log2(elements + 2)

    define(
        FAMILY,
        function,
        probed(probe, shape, stand_in=_two_long),
        cost=cost,
        scalar_result=False,
        growth=LINEAR,
        weight=32,
        sized="n s",
    )


def _define_along_axis(function: Function, change: int) -> None:
    def shape(spec: Spec, *, n: Any = None, axis: int = -1, norm: Any = None) -> Shape:
        lengths = list(spec.shape)
        lengths[axis] = _result_length(change, lengths[axis], n)
        return tuple(lengths)

    _define_transform(function, lambda array, n=None, **attrs: function(array, _short(n), **attrs), shape)


def _define_along_axes(function: Function, change: int, default_axes: Any = None) -> None:
    def probe(array: Any, s: Any = None, **attrs: Any) -> Any:
        return function(array, None if s is None else list(map(_short, s)), **attrs)

    def shape(spec: Spec, *, s: Any = None, axes: Any = default_axes, norm: Any = None) -> Shape:
        if axes is None:
            axes = range(-len(spec.shape if s is None else s), 0)
        if s is None:
            s = [spec.shape[axis] for axis in axes]
            if change == _DOUBLES:
                s[-1] = 2 * (s[-1] - 1)
        steps = [(axis, spec.shape[axis] if n == -1 else n, _SAME) for axis, n in zip(axes, s, strict=True)]
        steps[-1:] = [(axis, n, change) for axis, n, _ in steps[-1:]]
        lengths = list(spec.shape)
        # NumPy's order, which matters if an axis is named twice.
        for axis, n, step_change in steps if change == _DOUBLES else reversed(steps):
            lengths[axis] = _result_length(step_change, lengths[axis], n)
        return tuple(lengths)

    _define_transform(function, probe, shape)


for _name, _change in {"fft": _SAME, "ifft": _SAME, "rfft": _HALVES, "irfft": _DOUBLES}.items():
    _define_along_axis(getattr(np.fft, _name), _change)
    _define_along_axes(getattr(np.fft, f"{_name}2"), _change, (-2, -1))
    _define_along_axes(getattr(np.fft, f"{_name}n"), _change)
_define_along_axis(np.fft.hfft, _DOUBLES)
_define_along_axis(np.fft.ihfft, _HALVES)

define(FAMILY, np.fft.fftshift, probed(np.fft.fftshift), cost=2, scalar_result=False)
define(FAMILY, np.fft.ifftshift, probed(np.fft.ifftshift), cost=2, scalar_result=False)


def _define_frequencies(function: Function, change: int) -> None:
    def infer(*, n: Any, d: Any) -> Result:
        with np.errstate(all="ignore"):
            probe = function(min(n, 2) if isinstance(n, int | np.integer) else n, d)
        return (max(0, _result_length(change, n, n)),), probe.dtype

    op = OpDef(f"fft.{function.__name__}", function, infer, cost=3)

    @FAMILY.compute(function, kernel=op, takes=SIZES, sized="n")
    def frequencies(n: Any, d: Any = 1.0, device: Any = None) -> HandleState:
        return create(op, device, n=settled(n), d=settled(d))


_define_frequencies(np.fft.fftfreq, _SAME)
_define_frequencies(np.fft.rfftfreq, _HALVES)


# Interpolation and convolution in one dimension.


def _interp_shape(points: Shape, xs: Shape, ys: Shape, **attrs: Any) -> Shape:
    if xs != ys:
        raise ValueError("fp and xp are not of the same length.")
    return points


INTERP = numpy_op("interp", np.interp, _interp_shape, cost=16)


@FAMILY.compute(np.interp, kernel=INTERP)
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
    FAMILY.compute(function, growth=OUTER)(lambda a, v, mode=default_mode: call_or_write(op, None, a, v, mode=mode))


_define_sliding(np.convolve, "full")
_define_sliding(np.correlate, "valid")
