"""New arrays that follow a rule: ranges, grids and identity matrices."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array.calls import call_many
from .._array.creation import asarray
from .._array.handle import Handle
from .._array.table import implements
from .._base.array_spec import Result, Spec, as_shape
from .._base.op_def import OpDef
from .broadcasting import as_handles, broadcast_arrays
from .definitions import dtypes_alone, is_deferred, settled
from .filling import checked, create, creation_op, on_device
from .inference import broadcast, miniature

_REAL = (int, float, np.integer, np.floating)


def _arange(*, start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    return np.arange(start, stop, step, dtype=dtype)


def _infer_arange(*, start: Any, stop: Any, step: Any, dtype: Any) -> Result:
    with np.errstate(all="ignore"):
        try:
            steps = float((stop - start) / step)
        except OverflowError:
            steps = math.nan
        if not 2 < steps < np.iinfo(np.intp).max:  # short, or refused
            probe = _arange(start=start, stop=stop, step=step, dtype=dtype)
            return probe.shape, probe.dtype
        if dtype is None:
            dtype = np.result_type(np.intp, *(np.asarray(number).dtype for number in (start, stop, step)))
        np.arange(3, dtype=dtype)  # not every dtype can count
        first = np.empty(2, dtype)
        first[0], first[1] = start, start + step  # nor hold these
    return checked((math.ceil(steps),), dtype)


ARANGE = OpDef("arange", _arange, _infer_arange, scalar_result=False)


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Handle:
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, stop, step = map(settled, (start, stop, step))
    if stop is None:
        start, stop = None, start
    dtype = None if dtype is None else np.dtype(dtype)
    given = [number for number in (start, stop, step) if number is not None]
    if all(isinstance(number, _REAL) and not isinstance(number, np.timedelta64) for number in given) and (
        dtype is None or dtype.kind in "biufc"
    ):
        start, step = 0 if start is None else start, 1 if step is None else step
        return create(ARANGE, device, start=start, stop=stop, step=step, dtype=dtype)
    # Dates and complex numbers: only NumPy knows how many there are.
    with on_device(device):
        ends = (stop,) if start is None else (start, stop)
        return asarray(np.arange(*ends, step=step, dtype=dtype))  # type: ignore[call-overload]


def _infer_linspace(start: Any, stop: Any, *, num: int, axis: int, **attrs: Any) -> Any:
    first, last = (miniature(end) if type(end) is Spec else end for end in (start, stop))
    with np.errstate(all="ignore"):
        probe = np.linspace(first, last, min(num, 2), axis=axis, **attrs)
    ends = broadcast(*(end.shape for end in (start, stop) if type(end) is Spec))
    axis = normalize_axis_index(axis, len(ends) + 1)
    shape = (*ends[:axis], num, *ends[axis:])
    if attrs.get("retstep"):
        return [checked(shape, probe[0].dtype), (ends, probe[1].dtype)]
    return checked(shape, probe.dtype)


LINSPACE = creation_op(np.linspace, _infer_linspace, cost=3)
LINSPACE_BETWEEN = creation_op(np.linspace, _infer_linspace, infer_partly=dtypes_alone(_infer_linspace), cost=3)
LINSPACE_AND_STEP = OpDef("linspace", np.linspace, _infer_linspace, 2, cost=3)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    num = operator.index(num)
    attrs = {"num": num, "endpoint": endpoint, "dtype": None if dtype is None else np.dtype(dtype), "axis": axis}
    if retstep:
        with on_device(device):
            if num - bool(endpoint) > 0:
                return call_many(LINSPACE_AND_STEP, start, stop, retstep=True, **attrs)
            return linspace(start, stop, **attrs), math.nan
    if any(is_deferred(end) or np.ndim(end) for end in (start, stop)):
        return create(LINSPACE_BETWEEN, device, start, stop, **attrs)
    return create(LINSPACE, device, start=start, stop=stop, **attrs)


def _infer_eye(*, N: int, M: int, k: int, **attrs: Any) -> Result:
    return checked(as_shape((N, M)), np.eye(1, **attrs).dtype)


EYE = creation_op(np.eye, _infer_eye)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", *, device: Any = None) -> Handle:
    rows, columns, k = map(operator.index, (N, N if M is None else M, k))
    return create(EYE, device, N=rows, M=columns, k=k, dtype=np.dtype(dtype), order=order)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Handle:
    return eye(n, dtype=dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Sequence[Handle]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids: Sequence[Handle] = [
        vector.reshape([-1 if other == axis else 1 for other in range(len(xi))])
        for vector, axis in zip(as_handles(*xi), axes, strict=True)
    ]
    if not sparse:
        grids = broadcast_arrays(*grids)
    grids = [grid.copy() if copy else grid for grid in grids]
    gives_list = isinstance(np.meshgrid(copy=copy, sparse=sparse), list)  # in one case, before NumPy 2.5
    return grids if gives_list else tuple(grids)
