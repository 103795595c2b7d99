"""Stand-ins for operands, so that NumPy itself tells a result's shape or dtype, and raises its own errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import DType, Result, Shape, Spec
from .._base.op_def import Attrs, OpDef


def shaped_dummy(spec: Spec) -> NDArray[Any]:
    """An array of the full shape that takes no memory. Only for calls that do not read its elements."""
    return np.broadcast_to(np.zeros((), spec.dtype), spec.shape)


def miniature(spec: Spec) -> Any:
    """Ones, with every axis cut to at most one element. A Python scalar stays one, since it promotes weakly."""
    if spec.weak is not None:
        return spec.weak(1) if spec.value is None else spec.value
    shape = tuple(min(length, 1) for length in spec.shape)
    return np.ones(shape, spec.dtype) if spec.dtype.kind in "biufcUST" else np.zeros(shape, spec.dtype)


def empty_dummy(spec: Spec) -> Any:
    """An empty vector of the dtype, on which an elementwise call computes nothing."""
    return miniature(spec) if spec.weak is not None else np.empty(0, spec.dtype)


def viewed(kernel: Callable[..., Any]) -> Callable[..., Result]:
    """Inference for a kernel that only makes a view of its one operand."""

    def infer(spec: Spec, **attrs: Any) -> Result:
        result = kernel(shaped_dummy(spec), **attrs)
        return result.shape, result.dtype

    return infer


def numpy_op(
    name: str,
    kernel: Callable[..., Any],
    shape: Callable[..., Shape | None],
    *,
    probe: Callable[..., Any] | None = None,
    **traits: Any,
) -> OpDef:
    """An op whose dtype, and most of whose errors, come from running it on miniatures of its operands.

    ``shape(*shapes, **attrs)`` gives the result's shape, and raises what the lengths decide. It is called after
    ``probe``, which stands in for the kernel where miniatures will not do.
    """

    def result_dtype(specs: Sequence[Spec], attrs: Attrs) -> DType:
        with np.errstate(all="ignore"):
            return dtype_of((probe or kernel)(*map(miniature, specs), **attrs), specs[0].dtype)

    def infer(*specs: Spec, **attrs: Any) -> Result:
        dtype = result_dtype(specs, attrs)
        return shape(*(spec.shape for spec in specs), **attrs), dtype

    def infer_partly(*specs: Spec, **attrs: Any) -> Result:
        if all(spec.dtype is not None for spec in specs):
            for guess in (1,), (1, 1):
                try:
                    return None, result_dtype([s._replace(shape=guess) if s.shape is None else s for s in specs], attrs)
                except (ValueError, IndexError, TypeError):
                    pass  # a wrong guess at the number of axes, or an error that the kernel will raise
        return None, None

    return OpDef(name, kernel, infer, **{"infer_partly": infer_partly, **traits})


def flat_or_same(shape: Shape, *, axis: int | None, **attrs: Any) -> Shape:
    """The shape of a result that replaces each element along ``axis``, as a sort does."""
    return (math.prod(shape),) if axis is None or not shape else shape


def dtype_of(result: Any, like: DType | None = None) -> DType:
    """The dtype of a kernel's result, which for StringDType may be a plain str."""
    return like if like is not None and type(result) is str else np.asarray(result).dtype


def broadcast(*shapes: Shape) -> Shape:
    distinct = {shape for shape in shapes if shape}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        listed = " ".join(str(shape).replace(" ", "") for shape in shapes)
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None
