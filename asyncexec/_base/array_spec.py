"""What is known about an array before it is computed."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

Shape = tuple[int, ...]
DType = np.dtype[Any]


@dataclass(frozen=True, init=False)
class ArraySpec:
    """The shape and dtype of an array that is not computed yet. The ``infer`` function of an ``op`` takes and gives
    these.

    Args:
        shape: The lengths of the axes, or None if the data decide them.
        dtype: Whatever ``numpy.dtype`` accepts, or None if the data decide it.

    Raises:
        ValueError: A length is negative.
    """

    shape: Shape | None
    dtype: DType | None

    def __init__(self, shape: Iterable[SupportsIndex] | SupportsIndex | None, dtype: DTypeLike | None) -> None:
        object.__setattr__(self, "shape", None if shape is None else as_shape(shape))
        object.__setattr__(self, "dtype", None if dtype is None else np.dtype(dtype))


class Spec(NamedTuple):
    """The fully known spec of an operand, as inference sees it."""

    shape: Shape
    dtype: DType
    # For a Python scalar, its type: NumPy promotes those weakly.
    weak: type | None = None
    # NumPy would hold a scalar here, not a 0-d array.
    scalar: bool = False
    # A number literal's value, for an op that asks for it with ``by_value``.
    value: Any = None


# The shape and dtype of one result; either is None where the data decide it.
Result = tuple[Shape | None, DType | None]


def as_shape(shape: Iterable[SupportsIndex] | SupportsIndex) -> Shape:
    lengths = shape if isinstance(shape, Iterable) and getattr(shape, "ndim", 1) != 0 else (shape,)
    result = tuple(map(operator.index, lengths))  # type: ignore[arg-type]
    if any(length < 0 for length in result):
        raise ValueError("negative dimensions are not allowed")
    return result


def describe(shape: Shape | None, dtype: DType | None) -> str:
    """Text such as ``float32[512, 512]``, with ``?`` for what is unknown."""
    lengths = "?" if shape is None else ", ".join(map(str, shape))
    return f"{'?' if dtype is None else dtype}[{lengths}]"


def is_string(dtype: DType | None) -> bool:
    return dtype is not None and dtype.kind in "UST"


def holds_objects(dtype: DType) -> bool:
    # StringDType sets ``hasobject`` too, though it holds only text.
    return dtype.hasobject and dtype.kind != "T"
