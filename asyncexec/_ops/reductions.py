"""Reductions along axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._arrays.array import Array
from .._arrays.table import implements
from .._vocabulary.array_spec import Result, Shape, Spec
from .._vocabulary.op_def import Attrs, Blockwise, OpDef
from .inference import dtype_of, miniature
from .outputs import call_or_write
from .protocols import as_method

NOT_GIVEN: Any = np._NoValue


def reduced_shape(shape: Shape, axis: Any, keepdims: bool) -> Shape:
    axes = range(len(shape)) if axis is None or not shape else normalize_axis_tuple(axis, len(shape))
    return tuple(1 if i in axes else length for i, length in enumerate(shape) if keepdims or i not in axes)


def reduction_op(
    name: str, kernel: Callable[..., Any], *, cost: float = 1, averages: bool = False, by_rows: bool = False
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
        if spec.shape is not None:
            return reduced_shape(spec.shape, axis, keepdims), None
        dtype = None if spec.dtype is None else result_dtype(spec._replace(shape=(1,)), attrs)
        return () if axis is None and not keepdims else None, dtype

    fusion = functools.partial(_blockwise, kernel) if by_rows else None
    return OpDef(name, kernel, infer, infer_partly=infer_partly, cost=cost, fusion=fusion)


def _blockwise(kernel: Callable[..., Any], specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
    shape, dtype = specs[0].shape, specs[0].dtype
    options = {name: attribute for name, attribute in attrs.items() if name not in ("axis", "keepdims")}
    # A cast would go through NumPy's buffer, which splits a sum where the blocks happen to lie.
    if dtype not in (np.float32, np.float64) or result[1] != dtype or set(options) - {"ddof"} or len(shape) < 2:
        return None
    if attrs.get("axis") is None or normalize_axis_tuple(attrs["axis"], len(shape)) != (len(shape) - 1,):
        return None
    if not options.get("ddof", 0) < shape[-1]:
        return None
    run = functools.partial(kernel, axis=-1, keepdims=True, **options)
    return Blockwise(run, dtype, reduces_rows=True, in_place=False)


def reduce_with(op: OpDef, array: Any, out: Any, **options: Any) -> Any:
    """Call a reduction with those of NumPy's options that differ from their defaults."""
    attrs = {name: option for name, option in options.items() if option is not NOT_GIVEN and option is not None}
    if attrs.pop("where", True) is not True or "mean" in attrs or any(isinstance(x, Array) for x in attrs.values()):
        return NotImplemented
    return call_or_write(op, out, array, **attrs)


def _by_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """The method does the same as the function, a microsecond sooner."""
    name = function.__name__

    def kernel(array: Any, **attrs: Any) -> Any:
        return getattr(array, name)(**attrs) if type(array) is np.ndarray else function(array, **attrs)

    return kernel


def _define(function: Callable[..., Any], parameters: str, *aliases: Callable[..., Any], **traits: Any) -> None:
    op = reduction_op(function.__name__, _by_method(function), **traits)
    names = ["a", *parameters.split()]

    @implements(function, *aliases)
    def reduce(*args: Any, **options: Any) -> Any:
        options.update(zip(names, args, strict=False))
        if (correction := options.pop("correction", NOT_GIVEN)) is not NOT_GIVEN:
            if options.get("ddof"):
                raise ValueError("ddof and correction can't be provided simultaneously.")
            options["ddof"] = correction
        return reduce_with(op, options.pop("a"), options.pop("out", None), **options)

    as_method(function)


_define(np.sum, "axis dtype out keepdims initial where", by_rows=True)
_define(np.prod, "axis dtype out keepdims initial where")
_define(np.max, "axis out keepdims initial where", np.amax, by_rows=True)
_define(np.min, "axis out keepdims initial where", np.amin, by_rows=True)
_define(np.any, "axis out keepdims")
_define(np.all, "axis out keepdims")
_define(np.argmax, "axis out")
_define(np.argmin, "axis out")
_define(np.mean, "axis dtype out keepdims", averages=True, by_rows=True)
_define(np.var, "axis dtype out ddof keepdims", cost=4, averages=True, by_rows=True)
_define(np.std, "axis dtype out ddof keepdims", cost=4, averages=True, by_rows=True)
