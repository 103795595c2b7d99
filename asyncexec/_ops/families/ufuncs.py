"""The methods of ufuncs."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..._array.array import converted
from ..._array.keys import Canonical
from ..._array.op import OUTER
from ..._array.state import HandleState
from ..._array.writes import Write, spec_for, write_operands
from ..._base.array_spec import Shape
from ..._base.op_def import Errors, OpDef
from ..elementwise import errors_of_ufunc
from ..family import Family
from ..index_keys import build_index, parse_index, selection, unchecked_bounds
from ..inference import broadcast, empty_dummy, numpy_op
from ..outputs import call_or_write
from .reductions import reduce_with, reduction_op

FAMILY = Family()

# Each is the op of that method for every ufunc, and gets the ufunc as its first argument.


@functools.lru_cache(maxsize=256)
def _reduce_op(ufunc: np.ufunc) -> OpDef:
    kernel = functools.partial(ufunc.reduce, axis=None)
    return reduction_op(f"{ufunc.__name__}.reduce", kernel, cost=2, raises=errors_of_ufunc(ufunc))


@FAMILY.compute(np.ufunc.reduce, weight=2)
def reduce(ufunc: np.ufunc, array: Any, *, axis: Any = 0, out: Any = (None,), **options: Any) -> Any:
    return reduce_with(_reduce_op(ufunc), array, out[0], axis=axis, **options)


@functools.lru_cache(maxsize=256)
def _accumulate_op(ufunc: np.ufunc) -> OpDef:
    name = f"{ufunc.__name__}.accumulate"
    return numpy_op(
        name, ufunc.accumulate, lambda shape, **attrs: shape, cost=4, scalar_result=False, raises=errors_of_ufunc(ufunc)
    )


@FAMILY.compute(np.ufunc.accumulate, weight=4)
def accumulate(ufunc: np.ufunc, array: Any, *, out: Any = (None,), **options: Any) -> Any:
    return call_or_write(_accumulate_op(ufunc), out[0], array, **options)


def _reduceat_shape(shape: Shape, indices: Shape, *, axis: Any = 0, **attrs: Any) -> Shape:
    lengths = list(shape)
    lengths[int(np.ravel(axis or 0)[0])] = indices[0]
    return tuple(lengths)


@functools.lru_cache(maxsize=256)
def _reduceat_op(ufunc: np.ufunc) -> OpDef:
    def probe(array: Any, indices: Any, **attrs: Any) -> Any:
        return ufunc.reduceat(array, np.zeros_like(indices), **attrs)

    name = f"{ufunc.__name__}.reduceat"
    return numpy_op(
        name, ufunc.reduceat, _reduceat_shape, probe=probe, cost=4, scalar_result=False, raises=(IndexError,)
    )


@FAMILY.compute(np.ufunc.reduceat, growth=OUTER, weight=4)
def reduceat(ufunc: np.ufunc, array: Any, indices: Any, *, out: Any = (None,), **options: Any) -> Any:
    return call_or_write(_reduceat_op(ufunc), out[0], array, converted(indices, np.intp), **options)


@functools.lru_cache(maxsize=256)
def _outer_op(ufunc: np.ufunc) -> OpDef:
    return numpy_op(
        f"{ufunc.__name__}.outer",
        ufunc.outer,
        lambda left, right, **attrs: left + right,
        cost=4,
        raises=errors_of_ufunc(ufunc),
    )


@FAMILY.compute(np.ufunc.outer, growth=OUTER, weight=2)
def outer(ufunc: np.ufunc, left: Any, right: Any, *, out: Any = (None,), **options: Any) -> Any:
    if ufunc.nout != 1 or "where" in options:
        return NotImplemented
    return call_or_write(_outer_op(ufunc), out[0], left, right, **options)


@functools.lru_cache(maxsize=256)
def _at_write(ufunc: np.ufunc) -> Write:
    def at(target: Any, *operands: Any, index: Canonical) -> None:
        values = ufunc.nin - 1
        ufunc.at(target, build_index(index, operands[values:]), *operands[:values])

    return Write(f"{ufunc.__name__}.at", at, raises=(ValueError,) if ufunc is np.power else ())


@FAMILY.write(np.ufunc.at, growth=OUTER, weight=16)
def at(ufunc: np.ufunc, target: Any, key: Any, *others: Any) -> Any:
    if not isinstance(target, HandleState):
        return NotImplemented
    index, operands = parse_index(target, key)
    values = write_operands(target, *others)
    spec, *specs = map(spec_for, (target, *values, *operands))
    cost = math.inf
    raises: Errors = ()
    if all(item.shape is not None and item.dtype is not None for item in (spec, *specs)):
        ufunc.at(
            empty_dummy(spec), np.empty(0, np.intp), *map(empty_dummy, specs[: len(values)])
        )  # dtypes first, as in NumPy
        shape, cost, axes = selection(spec.shape, index, tuple(specs[len(values) :]))
        raises = unchecked_bounds(spec.shape, axes, operands)
        if values and shape is None and specs[0].shape:  # only the mask tells whether they fit
            raises += (ValueError,)
        if values and shape is not None and broadcast(specs[0].shape, shape) != shape:
            raise ValueError("array is not broadcastable to correct shape")
    return _at_write(ufunc)(target, [*values, *operands], {"index": index}, cost=16 * cost, raises=raises)


for _op in FAMILY.ops.values():
    _op.positional_roles = ()  # NumPy names all arguments but the operands before it hands a call over
