"""Calling kernels on NumPy arrays, for the devices that compute with NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import Result, holds_objects
from .._base.errors import ObjectDtypeError
from .._base.op_def import Attrs, OpDef
from .buffers import is_sole_owner, read_only
from .interface import Kernel


def numpy_kernel(op: OpDef, results: Sequence[Result], attrs: Attrs) -> Kernel:
    kernel = functools.partial(op.kernel, **attrs) if attrs else op.kernel
    if all(dtype is not None and dtype.kind in "biufc" for _, dtype in results):
        return kernel

    # NumPy gives a string element as a scalar of another dtype, or as a plain str.
    def as_data(result: Any, spec: Result) -> Any:
        if isinstance(result, np.ndarray | np.number | np.bool_):
            return result
        return np.asarray(result, dtype=spec[1] if spec[1] is not None else _string_dtype(result))

    if op.outputs is None:
        return lambda *operands: as_data(kernel(*operands), results[0])
    return lambda *operands: list(map(as_data, kernel(*operands), results))


def _string_dtype(result: Any) -> Any:
    return np.dtypes.StringDType() if type(result) is str else None


def lend(operands: Sequence[Any]) -> list[Any]:
    """Operands as a user's kernel gets them: arrays are read-only, since values never change."""
    return [read_only(operand) if isinstance(operand, np.ndarray | np.generic) else operand for operand in operands]


def adopt(results: list[Any]) -> list[Any]:
    """Turn what a user's kernel returned into arrays that it can no longer change."""
    for position in range(len(results)):
        if results[position] is None:
            raise TypeError("the kernel returned None, and must return an array or a scalar")
        if not is_sole_owner(results, position) or holds_objects(results[position].dtype):
            results[position] = to_array(results[position], copy=True, what="the kernel's result")
    return results


def to_array(obj: Any, dtype: Any = None, *, copy: bool | None, what: str = "the input") -> NDArray[Any]:
    """``np.array``, with clear errors for what is no array of numbers, text or dates."""
    if type(obj) is not np.ndarray and hasattr(obj, "_mask"):
        raise TypeError(f"{what} is a masked array, whose mask would be lost. Pass its filled() values instead.")
    try:
        array: NDArray[Any] = np.array(obj, dtype=dtype, copy=copy, order="K")
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(f"{what} is ragged: its rows differ in length, so it is no array. NumPy: {error}") from None
    if holds_objects(array.dtype):
        raise ObjectDtypeError(
            f"{what} ({type(obj).__name__}) is an array of Python objects, and asyncexec does not support the "
            "object dtype. Use numbers, strings or dates."
        )
    return array
