"""Quantiles, weighted averages and covariances."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._array.array import Array
from .._array.calls import call_many
from .._array.table import implements
from .._base.array_spec import Result, Shape, Spec
from .._base.op_def import BLAS_GAIN, OpDef
from .inference import miniature, numpy_op
from .outputs import call_or_write
from .reductions import NOT_GIVEN, reduced_shape


def _define_quantile(function: Callable[..., Any], skips_nan: bool) -> None:
    """``q`` is an attribute, so that its range is checked at the call. Only a handle goes as an operand."""

    def infer(spec: Spec, *computed_q: Spec, axis: Any, keepdims: bool, **attrs: Any) -> Result:
        probe = function(
            miniature(spec._replace(shape=(1,) * len(spec.shape))),
            *map(miniature, computed_q),
            axis=axis,
            keepdims=keepdims,
            **attrs,
        )
        if 0 in spec.shape:
            return None, None  # NumPy raises, or takes a mean that ignores q
        q_shape = computed_q[0].shape if computed_q else np.shape(attrs["q"])
        # A slice that is all NaN keeps its dtype, and the first slice decides for all.
        varies = skips_nan and spec.dtype.kind == "f" and probe.dtype != spec.dtype
        return q_shape + reduced_shape(spec.shape, axis, keepdims), None if varies else probe.dtype

    op = OpDef(function.__name__, function, infer, cost=64 if skips_nan else 16, drops_axes=True)

    @implements(function)
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: Any = False,
        **options: Any,
    ) -> Any:
        if any(option is not None for option in options.values()):
            return NotImplemented
        attrs = {"axis": axis, "method": method, "keepdims": keepdims is not NOT_GIVEN and keepdims}
        if isinstance(q, Array):
            return call_or_write(op, out, a, q, **attrs)
        return call_or_write(op, out, a, q=q if np.isscalar(q) else np.asarray(q), **attrs)


_define_quantile(np.quantile, False)
_define_quantile(np.percentile, False)
_define_quantile(np.nanquantile, True)
_define_quantile(np.nanpercentile, True)


def _average(array: Any, weights: Any = None, **attrs: Any) -> Any:
    return np.average(array, weights=weights, **attrs)


def _average_probe(*arrays: Any, **attrs: Any) -> Any:
    return _average(*(np.resize(array, 1) if np.size(array) else np.ones(1, array.dtype) for array in arrays))


def _average_shape(shape: Shape, weights: Shape | None = None, *, axis: Any, keepdims: bool) -> Shape:
    axes = None if axis is None else normalize_axis_tuple(axis, len(shape))
    if weights is not None and weights != shape:
        if axes is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights != tuple(shape[i] for i in axes):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    return reduced_shape(shape, axis, keepdims)


AVERAGE = numpy_op("average", _average, _average_shape, probe=_average_probe, cost=4, drops_axes=True)
AVERAGE_AND_WEIGHT = dataclasses.replace(
    AVERAGE,
    infer=lambda *specs, returned, **attrs: [AVERAGE.infer(*specs, **attrs)] * 2,
    infer_partly=None,
    outputs=2,
)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False) -> Any:
    arrays = (a,) if weights is None else (a, weights)
    attrs = {"axis": axis, "keepdims": keepdims is not NOT_GIVEN and keepdims}
    if returned:
        return call_many(AVERAGE_AND_WEIGHT, *arrays, returned=True, **attrs)
    return call_or_write(AVERAGE, None, *arrays, **attrs)


def _table_shape(first: Shape, second: Shape | None = None, *, rowvar: bool) -> tuple[int, int]:
    """The numbers of variables and of observations."""
    if max(len(first), len(second or ())) > 2:
        raise ValueError("the input has more than 2 dimensions")
    variables, observations = (1, 1, *first)[-2:][:: 1 if rowvar or len(first) == 1 else -1]
    if second is not None and variables:
        second = (1, 1, *second)[-2:]
        more, seen = second if rowvar or second[0] == 1 else second[::-1]
        if seen != observations:
            raise ValueError(f"the two inputs have {observations} and {seen} observations")
        variables += more
    return variables, observations


def _covariance_op(function: Callable[..., Any], scalar_result: bool) -> OpDef:
    def shape(*shapes: Shape, rowvar: bool, **attrs: Any) -> Shape:
        variables, _ = _table_shape(*shapes, rowvar=rowvar)
        return () if variables == 1 else (variables, variables)

    def probe(*arrays: Any, rowvar: bool, ddof: Any = None, **attrs: Any) -> Any:
        if ddof is not None and ddof != int(ddof):
            raise ValueError("ddof must be integer")
        return function(*(np.resize(array, 2) for array in arrays), **attrs)

    def infer(*specs: Spec, **attrs: Any) -> Any:
        result = op.infer(*specs, **attrs)
        return (result[0], None) if result[0] == (0, 0) else result  # without variables NumPy ignores the dtype

    def cost(*specs: Spec, rowvar: bool, **attrs: Any) -> float:
        variables, observations = _table_shape(*(spec.shape for spec in specs), rowvar=rowvar)
        return variables * observations * (4 + variables / BLAS_GAIN)

    op = numpy_op(function.__name__, function, shape, probe=probe, cost=cost, uses_blas=True)
    return dataclasses.replace(op, infer=infer, infer_partly=None, scalar_result=scalar_result)


COV = _covariance_op(np.cov, False)
CORRCOEF = _covariance_op(np.corrcoef, True)


@implements(np.cov)
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, *weights: Any, **options: Any
) -> Any:
    if any(item is not None for item in (*weights, options.pop("fweights", None), options.pop("aweights", None))):
        return NotImplemented
    return call_or_write(COV, None, *((m,) if y is None else (m, y)), rowvar=rowvar, bias=bias, ddof=ddof, **options)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *deprecated: Any, dtype: Any = None, **options: Any) -> Any:
    if deprecated or options:
        return NotImplemented
    return call_or_write(CORRCOEF, None, *((x,) if y is None else (x, y)), rowvar=rowvar, dtype=dtype)
