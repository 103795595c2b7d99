"""The real and imaginary parts of an array, which are views of it."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from .._array.calls import call
from .._array.handle import Handle
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Result, Spec
from .definitions import Function


def _infer_part(spec: Spec) -> Result:
    return spec.shape, None if spec.dtype is None else np.empty(0, spec.dtype).real.dtype


def _define_part(function: Function) -> None:
    name = function.__name__
    of_array = view_op(name, function, _infer_part, infer_partly=_infer_part)
    zeros = dataclasses.replace(of_array, is_view=False, cost=1)

    @implements(function)
    def part(val: Any) -> Handle:
        array_type = val._type()
        if array_type.scalar or array_type.dtype is None or array_type.dtype.kind == "c":
            return view(val, of_array)
        if function is np.imag:
            return view(call(zeros, val), _REAL, writable=False)
        return val if isinstance(val, Handle) else val[...]


_REAL = view_op("real", np.real, _infer_part)

_define_part(np.real)
_define_part(np.imag)
