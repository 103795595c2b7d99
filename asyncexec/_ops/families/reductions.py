"""Reductions, running totals and statistics."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..._array.array import Array, converted
from ..._array.calls import call_many
from ..._array.op import LINEAR, SQUARE
from ..._base.array_spec import Result, Shape, Spec
from ..._base.op_def import Attrs, Blockwise, Errors, OpDef
from ..._base.thresholds import BLAS_GAIN
from ..._fusion import program, shortcuts
from ..definitions import define, probed, size
from ..family import Family
from ..inference import dtype_of, flat_or_same, miniature, numpy_op, shaped_dummy
from ..outputs import call_or_write
from .shapes import as_handles

FAMILY = Family()

# Reductions along axes.

NOT_GIVEN: Any = np._NoValue


def reduced_shape(shape: Shape, axis: Any, keepdims: bool) -> Shape:
    axes = range(len(shape)) if axis is None or not shape else normalize_axis_tuple(axis, len(shape))
    return tuple(1 if i in axes else length for i, length in enumerate(shape) if keepdims or i not in axes)


def reduction_op(
    name: str,
    kernel: Callable[..., Any],
    *,
    cost: float = 1,
    averages: bool = False,
    by_rows: Any = None,
    **traits: Any,
) -> OpDef:
    """``kernel(array, axis=, keepdims=, ...)``. One that ``averages`` warns about empty input, where others raise."""

    def result_dtype(spec: Spec, attrs: Attrs) -> Any:
        if averages:
            spec = spec._replace(shape=(1,) * len(spec.shape))
            attrs = {name: attribute for name, attribute in attrs.items() if name != "ddof"}
        with np.errstate(all="ignore"):
            return dtype_of(kernel(miniature(spec), **attrs), spec.dtype)

    def infer(spec: Spec, **attrs: Any) -> Result:
        dtype = result_dtype(spec, attrs)  # first, since NumPy's errors about the axis are the right ones
        return reduced_shape(spec.shape, attrs.get("axis"), attrs.get("keepdims", False)), dtype

    def infer_partly(spec: Spec, *, axis: Any = None, keepdims: bool = False, **attrs: Any) -> Result:
        if spec.shape is not None and spec.dtype is None:
            return reduced_shape(spec.shape, axis, keepdims), None
        if spec.shape is not None:
            return infer(spec, axis=axis, keepdims=keepdims, **attrs)
        dtype = None if spec.dtype is None else result_dtype(spec._replace(shape=(1,)), attrs)
        return () if axis is None and not keepdims else None, dtype

    fusion = functools.partial(_blockwise, by_rows) if by_rows else None
    return OpDef(name, kernel, infer, infer_partly=infer_partly, cost=cost, fusion=fusion, drops_axes=True, **traits)


def _blockwise(function: Any, specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    shape, options = specs[0].shape, [item for name, item in attrs.items() if name not in ("axis", "keepdims")]
    if set(attrs) - {"axis", "keepdims", "ddof"} or result[1] is None or len(shape) < 2 or attrs.get("axis") is None:
        return None
    if normalize_axis_tuple(attrs["axis"], len(shape)) != (len(shape) - 1,) or not attrs.get("ddof", 0) < shape[-1]:
        return None
    return Blockwise(function, result[1], tuple(options), reduces_rows=True)


def reduce_with(op: OpDef, array: Any, out: Any, **options: Any) -> Any:
    """Call a reduction with those of NumPy's options that differ from their defaults."""
    attrs = {
        name: option
        for name, option in options.items()
        if option is not NOT_GIVEN and (option is not None or name == "initial")
    }
    attrs.pop("overwrite_input", None)  # only a permission
    where = attrs.pop("where", True)
    if "mean" in attrs:
        return NotImplemented
    if where is True:
        return call_or_write(op, out, array, **attrs)
    return call_or_write(_masked(op), out, array, converted(where, bool), **attrs)


@functools.lru_cache(maxsize=256)
def _masked(op: OpDef) -> OpDef:
    """``op``, with ``where`` as its second operand."""

    def infer(spec: Spec, mask: Spec, **attrs: Any) -> Any:
        result = op.infer(spec, where=np.ones((1,) * len(mask.shape), mask.dtype), **attrs)
        np.broadcast_to(shaped_dummy(mask), spec.shape)
        return result

    def infer_partly(spec: Spec, mask: Spec, **attrs: Any) -> Any:
        assert op.infer_partly is not None
        return op.infer_partly(spec, **attrs)

    def kernel(array: Any, mask: Any, **attrs: Any) -> Any:
        return op.kernel(array, where=mask, **attrs)

    return dataclasses.replace(op, kernel=kernel, infer=infer, infer_partly=infer_partly, fusion=None)


def _by_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """The method does the same as the function, a microsecond sooner."""
    name = function.__name__

    def kernel(array: Any, **attrs: Any) -> Any:
        return getattr(array, name)(**attrs) if type(array) is np.ndarray else function(array, **attrs)

    return kernel


def _define_reduction(
    function: Callable[..., Any], parameters: str, *aliases: Callable[..., Any], **traits: Any
) -> None:
    is_method = hasattr(np.ndarray, function.__name__)
    kernel = traits.pop("kernel", _by_method(function) if is_method else function)
    op = reduction_op(function.__name__, kernel, **traits)
    names = ["a", *parameters.split()]

    @FAMILY.compute(function, *aliases, kernel=op)
    def reduce(*args: Any, **options: Any) -> Any:
        options.update(zip(names, args, strict=False))
        if (correction := options.pop("correction", NOT_GIVEN)) is not NOT_GIVEN:
            if options.get("ddof"):
                raise ValueError("ddof and correction can't be provided simultaneously.")
            options["ddof"] = correction
        return reduce_with(op, options.pop("a"), options.pop("out", None), **options)


def _median_errors(spec: Spec, *mask: Spec, **attrs: Any) -> Errors:
    return (TypeError,) if spec.dtype.kind == "c" else ()  # NumPy cannot store a complex NaN in a real ``out``


_define_reduction(np.sum, "axis dtype out keepdims initial where", by_rows=program.SUM, kernel=shortcuts.sum_along)
_define_reduction(np.prod, "axis dtype out keepdims initial where")
_define_reduction(np.max, "axis out keepdims initial where", np.amax, by_rows=program.MAX)
_define_reduction(np.min, "axis out keepdims initial where", np.amin, by_rows=program.MIN)
_define_reduction(np.any, "axis out keepdims")
_define_reduction(np.all, "axis out keepdims")
_define_reduction(np.argmax, "axis out")
_define_reduction(np.argmin, "axis out")
_define_reduction(np.mean, "axis dtype out keepdims", averages=True, by_rows=program.MEAN)
_define_reduction(np.var, "axis dtype out ddof keepdims", cost=4, averages=True, by_rows=program.VAR)
_define_reduction(np.std, "axis dtype out ddof keepdims", cost=4, averages=True, by_rows=program.STD)
_define_reduction(np.ptp, "axis out keepdims", cost=2)
_define_reduction(np.median, "axis out overwrite_input keepdims", cost=16, averages=True, raises=_median_errors)

_define_reduction(np.nansum, "axis dtype out keepdims initial where", cost=4)
_define_reduction(np.nanprod, "axis dtype out keepdims initial where", cost=4)
_define_reduction(np.nanmax, "axis out keepdims initial where", cost=2)
_define_reduction(np.nanmin, "axis out keepdims initial where", cost=2)
_define_reduction(np.nanargmax, "axis out", cost=4, raises=(ValueError,))
_define_reduction(np.nanargmin, "axis out", cost=4, raises=(ValueError,))
_define_reduction(np.nanmean, "axis dtype out keepdims", cost=8, averages=True)
_define_reduction(np.nanvar, "axis dtype out ddof keepdims", cost=16, averages=True)
_define_reduction(np.nanstd, "axis dtype out ddof keepdims", cost=16, averages=True)
_define_reduction(np.nanmedian, "axis out overwrite_input keepdims", cost=64, averages=True)


# Running sums and products.


def _define_scan(function: Callable[..., Any]) -> None:
    op = numpy_op(function.__name__, function, flat_or_same, cost=4, scalar_result=False)

    @FAMILY.compute(function, kernel=op)
    def scan(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        return call_or_write(op, out, a, axis=axis, **({} if dtype is None else {"dtype": np.dtype(dtype)}))


for _function in (np.cumsum, np.cumprod, np.nancumsum, np.nancumprod):
    _define_scan(_function)


# Running totals along an axis, and their inverse.


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _running_shape(spec: Spec, *, axis: int | None = None, include_initial: bool = False, dtype: Any = None) -> Shape:
    shape = spec.shape or (1,)
    axis = normalize_axis_index(axis or 0, len(shape))
    return _with_length(shape, axis, shape[axis] + bool(include_initial))


define(FAMILY, np.cumulative_sum, probed(np.cumulative_sum, _running_shape), cost=4)
define(FAMILY, np.cumulative_prod, probed(np.cumulative_prod, _running_shape), cost=4)


def _diff_shape(spec: Spec, *, n: int, axis: int = -1, **ends: Spec) -> Shape:
    axis = normalize_axis_index(axis, len(spec.shape))
    length = spec.shape[axis]
    for name, end in ends.items():
        if end.shape and _with_length(end.shape, axis, 0) != _with_length(spec.shape, axis, 0):
            raise ValueError(f"{name} has shape {end.shape}, which must match {spec.shape} except along axis {axis}")
        length += end.shape[axis] if end.shape else 1
    return _with_length(spec.shape, axis, max(0, length - n))


def _diff_cost(spec: Spec, *, n: int, axis: int = -1, **ends: Spec) -> float:
    return n * sum(map(size, (spec, *ends.values())))


def _diff(enqueue: Callable[..., Any], a: Any, n: Any = 1, *args: Any, **options: Any) -> Any:
    return as_handles(a)[0] if n == 0 else enqueue(a, n, *args, **options)


_infer_diff = probed(lambda array, n, **attrs: np.diff(array, min(n, 2), **attrs), _diff_shape)
define(
    FAMILY,
    np.diff,
    _infer_diff,
    optional=["prepend", "append"],
    wrapper=_diff,
    cost=_diff_cost,
    by_value=True,
    growth=LINEAR,
    weight=2,
    sized="n",
)


# Quantiles, weighted averages and covariances.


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

    def errors(spec: Spec, *computed_q: Spec, **attrs: Any) -> Errors:
        return (ValueError, IndexError) if computed_q or 0 in (spec.shape or ()) else ()

    op = OpDef(function.__name__, function, infer, cost=64 if skips_nan else 16, drops_axes=True, raises=errors)

    @FAMILY.compute(function, kernel=op)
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


AVERAGE = numpy_op(
    "average",
    _average,
    _average_shape,
    probe=_average_probe,
    cost=4,
    drops_axes=True,
    raises=lambda spec, *weights, **attrs: (ZeroDivisionError,) if weights else (),
)
AVERAGE_AND_WEIGHT = dataclasses.replace(
    AVERAGE,
    infer=lambda *specs, returned, **attrs: [AVERAGE.infer(*specs, **attrs)] * 2,
    infer_partly=None,
    outputs=2,
)


@FAMILY.compute(np.average, kernel=AVERAGE)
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


@FAMILY.compute(np.cov, growth=SQUARE)
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, *weights: Any, **options: Any
) -> Any:
    if any(item is not None for item in (*weights, options.pop("fweights", None), options.pop("aweights", None))):
        return NotImplemented
    return call_or_write(COV, None, *((m,) if y is None else (m, y)), rowvar=rowvar, bias=bias, ddof=ddof, **options)


@FAMILY.compute(np.corrcoef, growth=SQUARE)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *deprecated: Any, dtype: Any = None, **options: Any) -> Any:
    if deprecated or options:
        return NotImplemented
    return call_or_write(CORRCOEF, None, *((x,) if y is None else (x, y)), rowvar=rowvar, dtype=dtype)
