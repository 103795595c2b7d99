"""Sums, extremes, matrix products and LAPACK's routines. All are NumPy's own loops, called as NumPy calls them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from . import arrays, scalars
from .casts import convert, in_memory, is_finite, load_element
from .elementwise import apply, as_type, computed, copied, is_array
from .lowering import Fork, Lowering
from .ufuncs import item_of, loop_of, resolve
from .values import NONE, Unsupported, Value, constant, literal, number_of

_FALSE = literal(False)


def reduce(ufunc: np.ufunc, u: Lowering, array: Any, axis: Value = NONE, *, keepdims: Value = _FALSE) -> Value:
    ndim, item = arrays.as_array(array).ndim, array.type.item
    if ufunc in (np.logical_or, np.logical_and):
        item = number_of(bool)
    elif ufunc.identity is not None:
        item = number_of(ufunc.reduce(np.ones(1, item.dtype)).dtype)  # small integers become large ones
    which = constant(axis)
    if which is not None and (type(which) is not int or not -ndim <= which < ndim):
        raise Unsupported(f"it reduces over the axis {which!r}")
    which = -1 if which is None or ndim == 1 else which % ndim
    if item.is_whole and ndim > 1 and which < 0:  # any order gives the same
        array = copied(u, array, item, keeps_order=False)
    array = computed(u, as_type(u, array, item))
    shape = [length for at, length in enumerate(array.shape) if which not in (at, -1)]
    if constant(keepdims):
        shape = ["1" if which in (at, -1) else length for at, length in enumerate(array.shape)]
    result = arrays.allocate(u, item, shape) if shape else None
    address = u.slot("[2 x i64]") if result is None else result.data
    identity = "null" if ufunc.identity is None else in_memory(u, convert(u, literal(int(ufunc.identity)), item))
    [view] = arrays.described(u, [array])
    loop = loop_of(u, ufunc, [item] * 3)
    u.checked_call("reduce", loop, f"ptr {view}", f"i64 {which}", f"ptr {address}", f"ptr {identity}")
    arrays.charge_for(u, u.product(array.shape))
    return load_element(u, item, address) if result is None else result


def _matrices(u: Lowering, operands: Sequence[Any], is_dot: bool) -> list[Value]:
    if any(arrays.as_array(operand).ndim > 2 for operand in operands):
        raise Unsupported("it multiplies stacks of matrices")
    item, values = resolve(np.matmul, operands)[-1], [computed(u, operand) for operand in operands]
    # A cast for `dot` keeps the layout, and one for `@` is in C order.
    a, b = (each if each.type.item is item else computed(u, copied(u, each, item, is_dot)) for each in values)
    u.require(u.compare("eq", a.shape[-1], b.shape[0]))
    return [a, b]


def _product(u: Lowering, a: Value, b: Value, is_dot: bool) -> Value:
    item, shape = a.type.item, [*a.shape[:-1], *b.shape[1:]]
    result = arrays.allocate(u, item, shape) if shape else Value(item, ("zeroinitializer",) * len(item.fields))
    views = arrays.described(u, [a, b, result])
    u.checked_call("multiply_matrices", loop_of(u, np.matmul, [item] * 3), f"ptr {views[0]}", f"i64 {int(is_dot)}")
    arrays.charge_for(u, u.product([*a.shape, *b.shape[1:]]))
    return result if shape else load_element(u, item, u.load("ptr", views[2]))


def matmul(u: Lowering, a: Any, b: Any, /) -> Value:
    a, b = _matrices(u, [a, b], is_dot=False)
    return _product(u, a, b, is_dot=False)


def dot(u: Lowering, a: Any, b: Any, /) -> Any:
    if not is_array(a) or not is_array(b):
        raise Unsupported("it has a `dot` with a number")
    a, b = _matrices(u, [a, b], is_dot=True)
    item = item_of(a)
    if item.is_whole:
        return _product(u, a, b, is_dot=False)
    # NumPy takes an operand of one element for a number, and does not add the products to zero.
    is_single = [u.compare("eq", u.product(value.shape), "1") for value in (a, b)]
    if item.kind == "c":
        u.require(*(u.compare("ne", length, "1") for length in (*a.shape, *b.shape)))
        return _product(u, a, b, is_dot=True)
    u.block, general = u.branch(u.all(is_single))
    value = scalars.operate(u, operator.mul, load_element(u, item, a.data), load_element(u, item, b.data))
    if ndim := a.type.ndim + b.type.ndim - 2:
        number, value = value, arrays.allocate(u, item, ["1"] * ndim)
        arrays.copy_into(u, value, number, is_new=True)
    single = u.here(value)
    u.block = general
    for operand, other, is_one in ((a, b, is_single[0]), (b, a, is_single[1])) if ndim else ():
        with u.unless(u.negate(is_one)):  # BLAS skips a factor of zero, whatever it multiplies
            factor = load_element(u, item, operand.data)
            u.require(is_finite(u, factor), u.emit(f"fcmp une {item.part} {factor.reg}, 0.0"))
            # And it fuses the addition, which keeps the sign of a product that underflows.
            products = computed(u, apply(u, np.multiply, other, factor))
            lost = apply(u, np.logical_and, apply(u, np.equal, products, literal(0)), other)
            u.require(u.negate(reduce(np.logical_or, u, lost).reg))
    return Fork([single, u.here(_product(u, a, b, is_dot=True))])


def _call_lapack(u: Lowering, name: str, operands: Sequence[Any], shape_of: int | None) -> Value:
    """The first operand is a square matrix. The result has the shape of another, or is a number."""
    double = number_of(float)
    if any(arrays.as_array(operand).item.kind not in "iu" and operand.type.item is not double for operand in operands):
        raise Unsupported("only LAPACK's routines for float64 are compiled")
    values = [computed(u, as_type(u, operand, double)) for operand in operands]
    if values[0].type.ndim != 2 or values[-1].type.ndim > 2:
        raise Unsupported("it has a stack of matrices")
    order = values[0].shape[0]
    lengths = [order, *values[-1].shape[1:]][: len(values)]
    u.require(*(u.compare("eq", length, order) for length in (values[0].shape[1], values[-1].shape[0])))
    u.require(*(u.compare("ult", u.sub(length, "1"), "64") for length in lengths))
    result = None if shape_of is None else arrays.allocate(u, double, values[shape_of].shape)
    data = [*(value.data for value in values), u.slot("double") if result is None else result.data]
    strides = [*"0" * len(data), *(step for value in (*values, result) if value for step in value.strides)]
    arguments = u.words(["ptr"] * len(data), data), u.words(["i64"] * (len(lengths) + 1), ["1", *lengths])
    loop = loop_of(u, getattr(_umath_linalg, name), [double] * len(data))
    u.checked_call(
        "call_lapack", loop, *(f"ptr {each}" for each in (*arguments, u.words(["i64"] * len(strides), strides)))
    )
    u.charge(300)
    return load_element(u, double, data[-1]) if result is None else result


def inverse(u: Lowering, a: Any) -> Value:
    return _call_lapack(u, "inv", [a], 0)


def cholesky(u: Lowering, a: Any, /) -> Value:
    return _call_lapack(u, "cholesky_lo", [a], 0)


def determinant(u: Lowering, a: Any) -> Value:
    return _call_lapack(u, "det", [a], None)


def solve(u: Lowering, a: Any, b: Any) -> Value:
    return _call_lapack(u, "solve1" if arrays.as_array(b).ndim == 1 else "solve", [a, b], 1)
