"""The op that makes one array of a list that holds handles, wherever such a list is given for an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.array_spec import Result, Spec
from .._base.op_def import OpDef

MAX_DIMENSIONS = 64  # NumPy's


def too_deep() -> ValueError:
    return ValueError(f"the input is nested too deeply: an array has at most {MAX_DIMENSIONS} dimensions")


def _infer_nested(*specs: Spec) -> Result:
    if len(specs[0].shape) >= MAX_DIMENSIONS:
        raise too_deep()
    if len({spec.shape for spec in specs}) > 1:
        shapes = ", ".join(str(spec.shape) for spec in specs)
        raise ValueError(f"the input is ragged: its entries have the shapes {shapes}, so it is no array")
    return (len(specs), *specs[0].shape), np.array([np.zeros((), spec.dtype) for spec in specs]).dtype


def _nest(*entries: Any) -> Any:
    if all(isinstance(entry, np.ndarray | np.generic | int | float | complex | str | bytes) for entry in entries):
        return np.array(entries)
    return np.stack(entries)  # arrays of another library, which np.array would refuse


NEST = OpDef("array", _nest, _infer_nested, scalar_result=False)
