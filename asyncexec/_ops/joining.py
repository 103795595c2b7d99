"""Joining several arrays into one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._arrays.array import Array, holds_arrays
from .._arrays.calls import call
from .._arrays.handle import Handle
from .._arrays.table import implements
from .._vocabulary.array_spec import Result, Spec
from .._vocabulary.op_def import OpDef
from .inference import miniature
from .outputs import call_or_write


def _concatenate(*arrays: Any, **attrs: Any) -> Any:
    return np.concatenate(arrays, **attrs)


def _infer_concatenate(*specs: Spec, axis: int | None, **attrs: Any) -> Result:
    shapes = [spec.shape for spec in specs]
    dtype = np.concatenate(
        [miniature(spec._replace(shape=(1,) * len(spec.shape))) for spec in specs], axis, **attrs
    ).dtype
    if axis is None:
        return (sum(map(math.prod, shapes)),), dtype
    axis = normalize_axis_index(axis, len(shapes[0]))
    before, after = shapes[0][:axis], shapes[0][axis + 1 :]
    for position, shape in enumerate(shapes):
        if (shape[:axis], shape[axis + 1 :]) != (before, after):
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match exactly, "
                f"but the array at index 0 has shape {shapes[0]} and the array at index {position} has shape {shape}"
            )
    return (*before, sum(shape[axis] for shape in shapes), *after), dtype


def _infer_nested(*specs: Spec) -> Result:
    if len({spec.shape for spec in specs}) > 1:
        shapes = ", ".join(str(spec.shape) for spec in specs)
        raise ValueError(f"the input is ragged: its entries have the shapes {shapes}, so it is no array")
    return (len(specs), *specs[0].shape), np.array([np.zeros((), spec.dtype) for spec in specs]).dtype


def _nest(*entries: Any) -> Any:
    if all(isinstance(entry, np.ndarray | np.generic | int | float | complex | str | bytes) for entry in entries):
        return np.array(entries)
    return np.stack(entries)  # arrays of another library, which np.array would refuse


CONCATENATE = OpDef("concatenate", _concatenate, _infer_concatenate)
NEST = OpDef("array", _nest, _infer_nested)


@implements(np.concatenate)
def concatenate(
    arrays: Iterable[Any], /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    attrs = {"casting": casting} if dtype is None else {"casting": casting, "dtype": np.dtype(dtype)}
    return call_or_write(CONCATENATE, out, *arrays, axis=axis, **attrs)


@implements(np.array)
def array_of(obj: Any, *args: Any, **options: Any) -> Handle:
    """A list that holds handles, as one handle. NumPy itself comes here only for ``like=``."""
    if args or options or isinstance(obj, Array) or not holds_arrays(obj):
        return NotImplemented  # type: ignore[no-any-return]
    return call(NEST, *obj)
