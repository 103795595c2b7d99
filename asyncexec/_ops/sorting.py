"""Sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays.calls import call
from .._arrays.handle import Handle, method
from .._arrays.table import implements
from .._arrays.writes import Write, spec_for
from .._vocabulary.array_spec import Result, Spec
from .._vocabulary.op_def import OpDef
from .inference import miniature
from .protocols import as_method

_SORT_COST = 16


def _sort_op(function: Callable[..., Any]) -> OpDef:
    def infer(spec: Spec, **attrs: Any) -> Result:
        probe = function(miniature(spec), **attrs)
        return (math.prod(spec.shape),) if probe.ndim == 1 else spec.shape, probe.dtype

    def infer_partly(spec: Spec, **attrs: Any) -> Result:
        return None, spec.dtype if function is np.sort else np.dtype(np.intp)

    return OpDef(function.__name__, function, infer, None, infer_partly, cost=_SORT_COST)


SORT = _sort_op(np.sort)
ARGSORT = _sort_op(np.argsort)
SORT_IN_PLACE = Write("sort", lambda target, **attrs: target.sort(**attrs))


def _given(**options: Any) -> dict[str, Any]:
    return {name: option for name, option in options.items() if option is not None}


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Handle:
    return call(SORT, a, axis=axis, **_given(kind=kind, order=order, **options))


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Handle:
    return call(ARGSORT, a, axis=axis, **_given(kind=kind, order=order, **options))


@method("sort")
def _sort_in_place(self: Handle, axis: int = -1, kind: Any = None, order: Any = None, **options: Any) -> None:
    attrs = {"axis": axis, **_given(kind=kind, order=order, **options)}
    spec = spec_for(self)
    cost = math.inf
    if spec.shape is not None and spec.dtype is not None:
        miniature(spec).sort(**attrs)
        cost = _SORT_COST * math.prod(spec.shape)
    SORT_IN_PLACE(self, (), attrs, cost=cost)


as_method(np.argsort)
