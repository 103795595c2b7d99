"""Reductions along axes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._array.array import converted
from .._array.table import implements
from .._base.array_spec import Result, Shape, Spec
from .._base.op_def import Attrs, Blockwise, OpDef
from .._fusion import program
from .inference import dtype_of, miniature, phantom
from .outputs import call_or_write

NOT_GIVEN: Any = np._NoValue


def reduced_shape(shape: Shape, axis: Any, keepdims: bool) -> Shape:
    axes = range(len(shape)) if axis is None or not shape else normalize_axis_tuple(axis, len(shape))
    return tuple(1 if i in axes else length for i, length in enumerate(shape) if keepdims or i not in axes)


def reduction_op(
    name: str, kernel: Callable[..., Any], *, cost: float = 1, averages: bool = False, by_rows: Any = None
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
    return OpDef(name, kernel, infer, infer_partly=infer_partly, cost=cost, fusion=fusion, drops_axes=True)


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
        np.broadcast_to(phantom(mask), spec.shape)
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


def _define(function: Callable[..., Any], parameters: str, *aliases: Callable[..., Any], **traits: Any) -> None:
    is_method = hasattr(np.ndarray, function.__name__)
    op = reduction_op(function.__name__, _by_method(function) if is_method else function, **traits)
    names = ["a", *parameters.split()]

    @implements(function, *aliases)
    def reduce(*args: Any, **options: Any) -> Any:
        options.update(zip(names, args, strict=False))
        if (correction := options.pop("correction", NOT_GIVEN)) is not NOT_GIVEN:
            if options.get("ddof"):
                raise ValueError("ddof and correction can't be provided simultaneously.")
            options["ddof"] = correction
        return reduce_with(op, options.pop("a"), options.pop("out", None), **options)


_define(np.sum, "axis dtype out keepdims initial where", by_rows=program.SUM)
_define(np.prod, "axis dtype out keepdims initial where")
_define(np.max, "axis out keepdims initial where", np.amax, by_rows=program.MAX)
_define(np.min, "axis out keepdims initial where", np.amin, by_rows=program.MIN)
_define(np.any, "axis out keepdims")
_define(np.all, "axis out keepdims")
_define(np.argmax, "axis out")
_define(np.argmin, "axis out")
_define(np.mean, "axis dtype out keepdims", averages=True, by_rows=program.MEAN)
_define(np.var, "axis dtype out ddof keepdims", cost=4, averages=True, by_rows=program.VAR)
_define(np.std, "axis dtype out ddof keepdims", cost=4, averages=True, by_rows=program.STD)
_define(np.ptp, "axis out keepdims", cost=2)
_define(np.median, "axis out overwrite_input keepdims", cost=16, averages=True)

_define(np.nansum, "axis dtype out keepdims initial where", cost=4)
_define(np.nanprod, "axis dtype out keepdims initial where", cost=4)
_define(np.nanmax, "axis out keepdims initial where", cost=2)
_define(np.nanmin, "axis out keepdims initial where", cost=2)
_define(np.nanargmax, "axis out", cost=4)
_define(np.nanargmin, "axis out", cost=4)
_define(np.nanmean, "axis dtype out keepdims", cost=8, averages=True)
_define(np.nanvar, "axis dtype out ddof keepdims", cost=16, averages=True)
_define(np.nanstd, "axis dtype out ddof keepdims", cost=16, averages=True)
_define(np.nanmedian, "axis out overwrite_input keepdims", cost=64, averages=True)
