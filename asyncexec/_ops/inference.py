"""Stand-ins for operands, so that NumPy itself tells a result's shape or dtype, and raises its own errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._vocabulary.array_spec import DType, Result, Shape, Spec


def phantom(spec: Spec) -> NDArray[Any]:
    """An array of the full shape that takes no memory. Only for calls that do not read its elements."""
    return np.broadcast_to(np.zeros((), spec.dtype), spec.shape)


def miniature(spec: Spec) -> Any:
    """Ones, with every axis cut to at most one element. A Python scalar stays one, since it promotes weakly."""
    if spec.weak is not None:
        return spec.weak(1) if spec.value is None else spec.value
    shape = tuple(min(length, 1) for length in spec.shape)
    return np.ones(shape, spec.dtype) if spec.dtype.kind in "biufc" else np.zeros(shape, spec.dtype)


def hollow(spec: Spec) -> Any:
    """An empty vector of the dtype, on which an elementwise call computes nothing."""
    return miniature(spec) if spec.weak is not None else np.empty(0, spec.dtype)


def viewed(kernel: Callable[..., Any]) -> Callable[..., Result]:
    """Inference for a kernel that only makes a view of its one operand."""

    def infer(spec: Spec, **attrs: Any) -> Result:
        result = kernel(phantom(spec), **attrs)
        return result.shape, result.dtype

    return infer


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


def is_plain_number(dtype: DType | None) -> bool:
    """Booleans, integers and real floats: the dtypes whose loops give the same bits however an array is cut."""
    return dtype is not None and dtype.kind in "biuf"
