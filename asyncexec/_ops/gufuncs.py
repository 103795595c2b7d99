"""Ops for ufuncs with core dimensions, such as matmul."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._base.array_spec import Shape, Spec
from .._base.op_def import OpDef
from .._base.thresholds import BLAS_GAIN, INTEGER_PRODUCT_GAIN
from .inference import broadcast, miniature


def blas_gain(specs: Sequence[Spec]) -> float:
    return BLAS_GAIN if all(spec.dtype.char in "fdFD" for spec in specs) else INTEGER_PRODUCT_GAIN


def gufunc_op(ufunc: np.ufunc, kernel: Callable[..., Any]) -> OpDef:
    assert ufunc.signature is not None
    inputs, outputs = (
        [re.findall(r"\w+\??", core) for core in re.findall(r"\(.*?\)", side)] for side in ufunc.signature.split("->")
    )

    def bind(specs: Sequence[Spec], axis: int | None) -> tuple[Shape, dict[str, int]]:
        shapes = [spec.shape if axis is None else _with_axis_last(spec.shape, axis) for spec in specs]
        return _bind_cores(ufunc, inputs, shapes)

    def infer(*specs: Spec, **attrs: Any) -> Any:
        shapes: list[Shape | None] = [None] * len(outputs)
        if "axes" not in attrs and not attrs.get("keepdims"):
            loop, lengths = bind(specs, attrs.get("axis"))
            for position, core in enumerate(outputs):
                if all(name in lengths or name.endswith("?") for name in core):
                    shapes[position] = loop + tuple(lengths[name] for name in core if name in lengths)
        # The operands agree on their core lengths, so their miniatures do too.
        with np.errstate(all="ignore"):
            probe = kernel(*map(miniature, specs), **attrs)
        return (
            (shapes[0], probe.dtype) if ufunc.nout == 1 else [(s, r.dtype) for s, r in zip(shapes, probe, strict=True)]
        )

    def cost(*specs: Spec, **attrs: Any) -> float:
        sizes = [math.prod(spec.shape) for spec in specs]
        if "axes" in attrs:
            return math.prod(sizes)
        loop, lengths = bind(specs, attrs.get("axis"))
        return max(math.prod(loop) * math.prod(lengths.values()) / blas_gain(specs), *sizes)

    count = None if ufunc.nout == 1 else ufunc.nout
    return OpDef(ufunc.__name__, kernel, infer, count, cost=cost, uses_blas=True, ufunc=ufunc, drops_axes=True)


def _with_axis_last(shape: Shape, axis: int) -> Shape:
    axis = normalize_axis_index(axis, len(shape))
    return shape[:axis] + shape[axis + 1 :] + shape[axis : axis + 1]


def _bind_cores(ufunc: np.ufunc, cores: list[list[str]], shapes: list[Shape]) -> tuple[Shape, dict[str, int]]:
    """The shape that the cores are looped over, and the length of each named core dimension."""
    loops = []
    lengths: dict[str, int] = {}
    for position, (core, shape) in enumerate(zip(cores, shapes, strict=True)):
        names = core if len(shape) >= len(core) else [name for name in core if not name.endswith("?")]
        if len(shape) < len(names):
            raise ValueError(
                f"{ufunc.__name__}: input operand {position} does not have enough dimensions "
                f"(has {len(shape)}, and the signature {ufunc.signature} requires {len(names)})"
            )
        split = len(shape) - len(names)
        loops.append(shape[:split])
        for name, length in zip(names, shape[split:], strict=True):
            if lengths.setdefault(name, length) != length:
                raise ValueError(
                    f"{ufunc.__name__}: the shapes {' and '.join(map(str, shapes))} have a mismatch in a core "
                    f"dimension of the signature {ufunc.signature} (size {length} is different from {lengths[name]})"
                )
    return broadcast(*loops), lengths
