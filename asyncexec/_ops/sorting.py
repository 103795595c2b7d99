"""Sorting and partitioning."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.handle import Handle
from .._array.keys import snapshot_attribute
from .._array.table import implements, method
from .._array.writes import Write, spec_for
from .._base.array_spec import Shape
from .._base.op_def import OpDef
from .inference import flat_or_same, miniature, numpy_op
from .outputs import call_or_write

_SORT_COST = 16


def _probe(function: Callable[..., Any], array: Any, **attrs: Any) -> Any:
    return function(array, **(attrs | {"kth": np.zeros_like(attrs["kth"])} if "kth" in attrs else attrs))


def _shape(shape: Shape, *, axis: int | None, kth: Any = (), **attrs: Any) -> Shape:
    shape = flat_or_same(shape, axis=axis)
    length = shape[axis or 0]
    for position in np.ravel(kth) if math.prod(shape) else ():
        if not -length <= position < length:
            raise ValueError(f"kth(={position}) out of bounds ({length})")
    return shape


def _op(function: Callable[..., Any]) -> OpDef:
    probe = functools.partial(_probe, function)
    return numpy_op(function.__name__, function, _shape, probe=probe, cost=_SORT_COST, scalar_result=False)


SORT = _op(np.sort)
ARGSORT = _op(np.argsort)
PARTITION = _op(np.partition)
ARGPARTITION = _op(np.argpartition)
SORT_IN_PLACE = Write("sort", lambda target, **attrs: target.sort(**attrs))
PARTITION_IN_PLACE = Write("partition", lambda target, **attrs: target.partition(**attrs))


def _given(**options: Any) -> dict[str, Any]:
    return {name: option for name, option in options.items() if option is not None}


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    return call_or_write(SORT, None, a, axis=axis, **_given(kind=kind, order=order, **options))


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    return call_or_write(ARGSORT, None, a, axis=axis, **_given(kind=kind, order=order, **options))


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Any:
    return call_or_write(PARTITION, None, a, kth=kth, axis=axis, **_given(kind=kind, order=order))


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Any:
    return call_or_write(ARGPARTITION, None, a, kth=kth, axis=axis, **_given(kind=kind, order=order))


def _reorder(write: Write, handle: Handle, **attrs: Any) -> None:
    spec = spec_for(handle)
    cost = math.inf
    if spec.shape is not None and spec.dtype is not None:
        _probe(write.action, miniature(spec), **attrs)
        cost = _SORT_COST * math.prod(_shape(spec.shape, **attrs))
    write(handle, (), snapshot_attribute(attrs), cost=cost)


@method("sort")
def _sort_in_place(self: Handle, axis: int = -1, kind: Any = None, order: Any = None, **options: Any) -> None:
    _reorder(SORT_IN_PLACE, self, axis=axis, **_given(kind=kind, order=order, **options))


@method("partition")
def _partition_in_place(self: Handle, kth: Any, axis: int = -1, kind: Any = None, order: Any = None) -> None:
    _reorder(PARTITION_IN_PLACE, self, kth=np.asarray(kth).tolist(), axis=axis, **_given(kind=kind, order=order))
