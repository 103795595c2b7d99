"""Distinct elements, and membership."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.array_spec import Spec
from .definitions import Function, define, probed

_SORT_COST = 32
_FLAGS = ("return_index", "return_inverse", "return_counts")


def _unique_outputs(array: Any, **attrs: Any) -> int | None:
    extras = sum(bool(attrs.get(flag)) for flag in _FLAGS)
    return 1 + extras if extras else None


def _unique_shapes(spec: Spec, *, axis: int | None = None, **attrs: Any) -> Any:
    inverse = spec.shape if axis is None else (spec.shape[axis],)
    extras = [inverse if flag == "return_inverse" else None for flag in _FLAGS if attrs.get(flag)]
    return [None, *extras] if extras else None


define(np.unique, probed(np.unique, _unique_shapes), outputs=_unique_outputs, cost=_SORT_COST, scalar_result=False)


def _define_unique(function: Function, *flags: str) -> None:
    options = dict.fromkeys(flags, True)
    infer = probed(function, lambda spec: _unique_shapes(spec, **options))
    count = _unique_outputs(None, **options)
    define(function, infer, outputs=count, named_results=True, cost=_SORT_COST, scalar_result=False)


_define_unique(np.unique_values)
_define_unique(np.unique_counts, "return_counts")
_define_unique(np.unique_inverse, "return_inverse")
_define_unique(np.unique_all, *_FLAGS)

define(
    np.isin,
    probed(np.isin),
    arrays=2,
    cost=_SORT_COST,
    scalar_result=False,
    infer_partly=lambda spec, candidates, **attrs: (spec.shape, np.dtype(bool)),
)
