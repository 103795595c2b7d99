"""Rolls, gathers and selections. They are not fused, but a plan can do them faster than NumPy, and go on."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..._base.thresholds import SHORT_ROW
from ..._fusion import routines
from ..._fusion.program import CAST
from .arithmetic import is_mask_of, item
from .recording import Array, Recorder
from .steps import INTEGERS, UNSIZED
from .values import Known, Untraceable


def dense(recorder: Recorder, array: Array) -> Known:
    known = recorder.in_memory(array)
    if not (known.value.flags.c_contiguous and known.value.flags.aligned):
        raise Untraceable("an array is not contiguous")
    return known


def roll(recorder: Recorder, array: Any, /, shift: Any, axis: Any) -> Known:
    if not recorder.is_array(array):
        raise Untraceable("it rolls no array")
    result, axes = dense(recorder, array), recorder.fixed(axis)
    pairs = zip(recorder.items(shift), axes, strict=False) if type(axes) is tuple else [(shift, axes)]
    if type(axes) is tuple and not 0 < len(axes) == len(recorder.items(shift)):
        raise Untraceable("shifts and axes do not pair up")
    for distance, along in pairs:
        rank = result.value.ndim
        if type(along) is not int or not -rank <= along < rank:
            raise Untraceable("there is no such axis")
        operands = [result, recorder.require(distance, INTEGERS), recorder.constant(along % rank)]
        result = recorder.routine(routines.roll, operands, result.value.shape, result.value.dtype)
    return result


def subscript(recorder: Recorder, container: Any, key: Any) -> Any:
    """``container[key]``."""
    indices = key if type(key) is tuple else (key,)
    if not (indices and recorder.is_array(container) and all([recorder.is_array(index) for index in indices])):  # noqa: C419
        return item(recorder, container, key)
    if len(indices) == 1 and is_mask_of(recorder, container, indices[0]):
        operands = [dense(recorder, container), dense(recorder, indices[0])]
        result = recorder.routine(routines.compress, operands, operands[0].value.shape, operands[0].value.dtype)
        result.value = UNSIZED
        return result
    rank, shapes = len(recorder.shape_of(container)), {recorder.shape_of(index) for index in indices}
    if len(indices) > rank or len(shapes) > 1:
        raise Untraceable("there are too many indices, or they are broadcast")
    numbers = [_as_int64(recorder, recorder.operand(index)) for index in indices]
    array = recorder.in_memory(container) if len(indices) == rank else dense(recorder, container)
    shape = shapes.pop() + array.value.shape[len(indices) :]
    return recorder.routine(routines.gather, [array, *numbers], shape, array.value.dtype)


def _as_int64(recorder: Recorder, index: Array) -> Known:
    dtype, order = recorder.dtype_of(index), recorder.order_of(index)
    if dtype.kind not in "iu" or dtype == np.uint64 or list(order) != sorted(order):  # the result is laid out like it
        raise Untraceable("an index has another dtype or layout")
    if dtype != np.int64 or (isinstance(index, Known) and not index.value.flags.c_contiguous):
        index = recorder.apply(CAST, [index], np.dtype(np.int64))
    return dense(recorder, index)


def sum_over(recorder: Recorder, array: Array, axes: list[int], keeps_axes: bool) -> tuple[Known, Known]:
    """Over neighbouring axes before short rows. It gives the sums, and their terms."""
    shape = recorder.shape_of(array)
    inner = np.prod(shape[axes[-1] + 1 :])
    if recorder.dtype_of(array).kind != "f" or axes != list(range(axes[0], axes[-1] + 1)) or not 1 < inner <= SHORT_ROW:
        raise Untraceable("NumPy does that sum as fast")
    terms = dense(recorder, array)
    kept = shape[: axes[0]] + (1,) * (len(axes) * keeps_axes) + shape[axes[-1] + 1 :]
    options = map(recorder.constant, (axes[0], axes[-1], keeps_axes))
    sums = recorder.routine(routines.sum_over, [terms, *options], kept, terms.value.dtype, terms.value.size)
    return sums, terms


def count_terms(recorder: Recorder, sums: Known, terms: Known) -> Known:
    sizes = [recorder.call(getattr, array, recorder.constant("size")) for array in (terms, sums)]
    return recorder.call(np.intp, recorder.call(operator.floordiv, *sizes))
