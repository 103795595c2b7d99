"""NumPy's functions, and the attributes and methods of its arrays and scalars."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._fusion.steps import CLIP_UFUNC
from . import arrays, elementwise, lists, prelude, reductions, sequences
from .casts import as_index, as_number, convert, store_element
from .elementwise import computed, is_array
from .lowering import Inline, Lowering
from .ufuncs import call_on_numbers, item_of, resolve
from .values import (
    NONE,
    NUMBERS,
    Array,
    Const,
    List,
    Number,
    Unsupported,
    Value,
    compound,
    constant,
    is_compound,
    literal,
    number_of,
    whole,
)

_ZERO, _ONE = literal(0), literal(1)
_LONGEST_SORT = literal(48)  # beyond which NumPy's is faster
_RTOL, _ATOL = literal(1e-5), literal(1e-8)


def _item(dtype: Value, default: Any) -> Number:
    given = constant(dtype)
    try:
        return number_of(default if given is None else given)
    except (TypeError, ValueError) as error:
        raise Unsupported(f"{given!r} is no dtype") from error


def _lengths(shape: Value) -> Sequence[Value]:
    return shape.parts if is_compound(shape, tuple, list) else [shape]


def _filled(u: Lowering, array: Value, value: Value | None) -> Value:
    if value is not None:
        arrays.copy_into(u, array, convert(u, value, array.type.item), is_new=True)
    return array


def _new(value: Value | None, u: Lowering, shape: Value, dtype: Value = NONE) -> Value:
    return _filled(u, arrays.allocate(u, _item(dtype, float), [as_index(u, each) for each in _lengths(shape)]), value)


def _full(u: Lowering, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    return _new(fill_value, u, shape, Value(Const(_item(dtype, as_number(fill_value).dtype).dtype)))


def _like(value: Value | None, u: Lowering, a: Any, /, dtype: Value = NONE) -> Value:
    item = arrays.as_array(a).item
    model = elementwise.copied(u, computed(u, a), item, keeps_order=True)
    return _filled(u, arrays.allocate(u, _item(dtype, item.dtype), model.shape, model.is_fortran), value)


def _nested(u: Lowering, value: Value) -> tuple[list[str], list[Value]]:
    """The shape of nested tuples of numbers or arrays, and those in C order."""
    if not is_compound(value, tuple, list):
        item_of(value)
        return list(value.shape) if is_array(value) else [], [value]
    if not value.parts:
        raise Unsupported("it makes an array of an empty list")
    (shape, leaves), *others = (_nested(u, part) for part in value.parts)
    for other_shape, other_leaves in others:
        if len(other_shape) != len(shape) or len(other_leaves) != len(leaves):
            raise Unsupported("it makes an array of uneven lists")
        u.require(*(u.compare("eq", a, b) for a, b in zip(shape, other_shape, strict=True)))
    return [str(len(value.parts)), *shape], [*leaves, *(leaf for _, more in others for leaf in more)]


def _array(u: Lowering, source: Any, /, dtype: Value = NONE) -> Any:
    if is_array(source):
        return elementwise.copied(u, source, _item(dtype, source.type.item.dtype), keeps_order=True)
    if isinstance(source.type, List):
        kinds = lists.item_types(u, source)
        if all(isinstance(kind, Array) and kind.ndim == 1 for kind in kinds) and len({k.item for k in kinds}) == 1:
            return Inline(prelude.array_of_rows, [source, Value(Const(_item(dtype, kinds[0].item.dtype).dtype))])
        if not all(isinstance(kind, Number) for kind in kinds) or len({kind.dtype.char for kind in kinds}) != 1:
            raise Unsupported("it makes an array of a list of other things than numbers or vectors of one dtype")
        return Inline(prelude.array_of, [source, Value(Const(_item(dtype, kinds[0].dtype).dtype))])
    shape, leaves = _nested(u, source)
    ranks = {leaf.type.ndim if is_array(leaf) else 0 for leaf in leaves}
    if len(ranks) > 1:
        raise Unsupported("it makes an array of uneven lists")
    item = _item(dtype, functools.reduce(np.promote_types, [item_of(leaf).dtype for leaf in leaves]))
    if (
        len({item_of(leaf).cls for leaf in leaves if item_of(leaf).dtype == item.dtype} - {int, float, complex, bool})
        > 1
    ):
        raise Unsupported("it mixes two names for one type")
    result = arrays.allocate(u, item, shape)
    inner = len(shape) - ranks.pop()
    for position, leaf in enumerate(leaves):
        data = u.offset(result.data, u.mul(str(position), result.strides[inner - 1]))
        if is_array(leaf):
            row = arrays.view_of(u, result, data, result.shape[inner:], result.strides[inner:])
            arrays.copy_into(u, row, computed(u, elementwise.as_type(u, leaf, item)), is_new=True)
        else:
            store_element(u, convert(u, leaf, item), data)
    return result


def _as_array(u: Lowering, source: Any, /, dtype: Value = NONE) -> Any:
    is_same = is_array(source) and _item(dtype, source.type.item.dtype) is source.type.item
    return source if is_same else _array(u, source, dtype)


def _ravel(u: Lowering, a: Any, /) -> Value:
    """Only where it is a view."""
    arrays.as_array(a)
    return arrays.reshaped(u, computed(u, a), [literal(-1)])


def _flatten(u: Lowering, a: Any, /) -> Value:
    a = computed(u, a)
    flat = arrays.allocate(u, a.type.item, [u.product(a.shape)])
    strides = arrays.contiguous_strides(u, a.shape, a.type.item.size)
    arrays.copy_into(u, arrays.view_of(u, flat, flat.data, a.shape, strides), a, is_new=True)
    return flat


def _reshape(u: Lowering, a: Any, /, *shape: Value) -> Value:
    arrays.as_array(a)
    return arrays.reshaped(u, computed(u, a), _lengths(shape[0]) if len(shape) == 1 else shape)


def _flip(u: Lowering, a: Any, /) -> Any:
    backward = compound(slice, [NONE, NONE, literal(-1)])
    return arrays.select(u, computed(u, a), compound(tuple, [backward] * arrays.as_array(a).ndim))


def _takes_lists(function: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of NumPy's that makes an array of its first argument."""

    @functools.wraps(rule)
    def with_lists(u: Lowering, a: Any, /, *options: Value, **keywords: Value) -> Any:
        if not isinstance(a.type, List) or options or keywords:
            return rule(u, _as_array(u, a) if is_compound(a, tuple, list) else a, *options, **keywords)
        _array(u, a)  # which refuses items of several dtypes
        return Inline(prelude.of_list, [a, Value(Const(function))])

    return with_lists


def _position(function: Any, u: Lowering, a: Any, /, axis: Value = NONE) -> Inline:
    if axis != NONE:
        as_index(u, axis)
        return _of_array(prelude.positions_along, u, a, axis, Value(Const(function)))
    a = computed(u, _as_array(u, a))
    return Inline(function, [a if a.type.ndim == 1 else _flatten(u, a)])


def _trace(u: Lowering, a: Any, /) -> Value:
    a = computed(u, a)
    if arrays.as_array(a).ndim != 2:
        raise Unsupported("it has the trace of no matrix")
    diagonal = arrays.view_of(
        u, a, a.data, [u.intrinsic("smin", "i64", *a.shape)], [u.add(*a.strides)], is_packed=False
    )
    return reductions.reduce(np.add, u, diagonal)


def _clip(u: Lowering, a: Any, low: Value, high: Value, /) -> Any:
    as_number(low), as_number(high)
    if not is_array(a):  # NumPy makes an array of it first
        a = convert(u, a, number_of(as_number(a).dtype))
        return call_on_numbers(u, CLIP_UFUNC, [a, low, high], resolve(CLIP_UFUNC, [a, low, high]))
    return elementwise.apply(u, CLIP_UFUNC, a, low, high)


def _round(u: Lowering, a: Any, /, decimals: Value = _ZERO) -> Any:
    digits, item = constant(decimals), item_of(a)
    if item.kind != "f" or type(digits) is not int or not 0 <= digits < 16:
        raise Unsupported("it rounds other things than floats to between 0 and 15 decimals")
    if digits and is_array(a) and a.type.ndim > 1:  # NumPy lays the result out in its own way
        u.require(arrays.is_contiguous(u, a := computed(u, a)))
    a = a if is_array(a) else convert(u, a, number_of(item.dtype))
    return Inline(prelude.rounded_to, [a, literal(10.0**digits)]) if digits else elementwise.apply(u, np.rint, a)


def _fill(u: Lowering, a: Value, value: Value, /) -> Value:
    target = computed(u, a)
    arrays.copy_into(u, target, convert(u, value, target.type.item))
    return NONE


def _arange(u: Lowering, *ends: Value, dtype: Value = NONE) -> Inline:
    if any(as_number(end).cls not in (int, np.intp) for end in ends) or _item(dtype, int).size != 8:
        raise Unsupported("it has an `arange` of other things than integers")
    numbers = sequences.new_range(u, *ends)
    u.require(
        *(u.compare("ult", u.add(end, str(2**40)), str(2**41)) for end in numbers.regs[:3])
    )  # NumPy divides floats
    return Inline(prelude.counted, [numbers, Value(Const(_item(dtype, int).dtype))])


def _concatenate(u: Lowering, parts: Value, /) -> Value:
    values = parts.parts if is_compound(parts, tuple, list) else ()
    if not values or {(arrays.as_array(value).ndim, value.type.item) for value in values} != {(1, values[0].type.item)}:
        raise Unsupported("it joins other things than vectors of one dtype")
    result, start = (
        arrays.allocate(u, values[0].type.item, [functools.reduce(u.add, (v.shape[0] for v in values))]),
        "0",
    )
    for value in values:
        data = u.offset(result.data, u.mul(start, result.strides[0]))
        arrays.copy_into(u, arrays.view_of(u, result, data, value.shape, result.strides), value, is_new=True)
        start = u.add(start, value.shape[0])
    return result


def _stack(u: Lowering, rows: Value, /) -> Any:
    values = rows.parts if is_compound(rows, tuple, list) else ()
    if not values or {(arrays.as_array(value).ndim, value.type.item) for value in values} != {(1, values[0].type.item)}:
        raise Unsupported("it stacks other things than vectors of one dtype")
    return _array(u, rows)


def _append(u: Lowering, a: Any, values: Any, /) -> Value:
    more = compound(tuple, [values]) if isinstance(values.type, Number) else values
    return _concatenate(u, compound(tuple, [computed(u, a), computed(u, _as_array(u, more))]))


def _where(u: Lowering, condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if y is not None:
        return elementwise.where(u, condition, x, y)
    if x is not None:
        raise Unsupported("it calls `where` wrongly")
    return _of_array(prelude.true_positions, u, condition)


def _python_number(u: Lowering, value: Value, /) -> Value:
    item = as_number(value)
    if item.is_python:
        raise Unsupported(f"it calls `item` of a {item}")
    return convert(u, value, NUMBERS[type(item.cls().item())])


def _of_array(function: Any, u: Lowering, a: Any, *options: Value) -> Inline:
    arrays.as_array(a)
    return Inline(function, [a, *options])


def _complex_part(position: int, u: Lowering, value: Any, /) -> Any:
    item = item_of(value)
    if item.kind != "c":
        if position or item.kind == "b":
            raise Unsupported(f"it takes a part of a {value.type}")
        return value
    if is_array(value):
        return arrays.complex_part(u, computed(u, value), position)
    return Value(NUMBERS[float] if item.is_python else number_of(item.dtype.char.lower()), (value.regs[position],))


def _conjugate(u: Lowering, value: Any, /) -> Any:
    if item_of(value).kind != "c":
        raise Unsupported(f"it conjugates a {value.type}")
    if is_array(value):
        return elementwise.apply(u, np.conjugate, value)
    return Value(value.type, (value.reg, u.emit(f"fneg {value.type.part} {value.regs[1]}")))


def _shape(u: Lowering, a: Any, /) -> Value:
    arrays.as_array(a)
    return compound(tuple, map(whole, computed(u, a).shape))


def _size(u: Lowering, a: Any, /) -> Value:
    return whole(u.product(length.reg for length in _shape(u, a).parts))


def _construct(item: Number, u: Lowering, value: Value, /) -> Value:
    return convert(u, value, item)._replace(known=NONE.known)


ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "shape": _shape,
    "size": _size,
    "ndim": lambda u, a: literal(arrays.as_array(computed(u, a)).ndim),
    "dtype": lambda u, a: Value(Const(arrays.as_array(a).item.dtype)),
    "T": lambda u, a, /: arrays.transposed(u, computed(u, a)),
    "real": functools.partial(_complex_part, 0),
    "imag": functools.partial(_complex_part, 1),
}
# Each is a method of arrays, and a function of NumPy's too.
_SHARED: dict[str, Callable[..., Any]] = {
    "sum": functools.partial(reductions.reduce, np.add),
    "prod": functools.partial(reductions.reduce, np.multiply),
    "max": functools.partial(reductions.reduce, np.maximum),
    "min": functools.partial(reductions.reduce, np.minimum),
    "any": functools.partial(reductions.reduce, np.logical_or),
    "all": functools.partial(reductions.reduce, np.logical_and),
    "mean": lambda u, a, /, axis=NONE: _of_array(prelude.mean, u, a, axis),
    "var": lambda u, a, /, axis=NONE, *, ddof=_ZERO: _of_array(prelude.variance, u, a, axis, ddof),
    "std": lambda u, a, /, axis=NONE, *, ddof=_ZERO: _of_array(prelude.deviation, u, a, axis, ddof),
    "cumsum": lambda u, a, /: _of_array(prelude.running_sum, u, a),
    "argmin": functools.partial(_position, prelude.position_of_least),
    "argmax": functools.partial(_position, prelude.position_of_greatest),
    "dot": reductions.dot,
    "clip": _clip,
    "trace": _trace,
    "ravel": _ravel,
    "round": _round,
    "transpose": ATTRIBUTES["T"],
}
METHODS: dict[str, Callable[..., Any]] = {
    **_SHARED,
    "astype": lambda u, a, dtype, /: elementwise.copied(u, a, _item(dtype, float), keeps_order=True),
    "copy": lambda u, a, /: elementwise.copied(u, a, a.type.item, keeps_order=False),
    "conj": _conjugate,
    "conjugate": _conjugate,
    "fill": _fill,
    "flatten": _flatten,
    "reshape": _reshape,
}
NUMBER_METHODS = {"conjugate": _conjugate, "item": _python_number}
_REDUCTIONS = ("sum", "prod", "max", "min", "any", "all", "mean", "var", "std", "argmin", "argmax")
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): function for name, function in _SHARED.items()},
    **{getattr(np, name): _takes_lists(getattr(np, name), _SHARED[name]) for name in _REDUCTIONS},
    **{getattr(np, name): ATTRIBUTES[name] for name in ("shape", "size", "ndim", "real", "imag")},
    **{cls: functools.partial(_construct, item) for cls, item in NUMBERS.items() if not item.is_python},
    **{
        ufunc: functools.partial(lambda ufunc, u, /, *operands: elementwise.apply(u, ufunc, *operands), ufunc)
        for ufunc in vars(np).values()
        # These two would make a NaN's sign show.
        if type(ufunc) is np.ufunc and ufunc not in (np.signbit, np.copysign)
    },
    np.allclose: lambda u, a, b, /, rtol=_RTOL, atol=_ATOL: _of_array(prelude.are_close, u, a, b, rtol, atol),
    np.amax: _SHARED["max"],
    np.amin: _SHARED["min"],
    np.append: _append,
    np.arange: _arange,
    np.around: _round,
    np.array: _array,
    np.array_equal: lambda u, a, b, /: _of_array(prelude.are_equal, u, a, b),
    np.asarray: _as_array,
    np.concatenate: _concatenate,
    np.copy: lambda u, a, /: elementwise.copied(u, a, arrays.as_array(a).item, keeps_order=True),
    np.count_nonzero: lambda u, a, /: _of_array(prelude.count_true, u, a),
    np.cross: lambda u, a, b, /: _of_array(prelude.cross, u, a, b),
    np.diag: lambda u, a, /: _of_array(prelude.diagonal_matrix, u, a),
    np.diff: lambda u, a, /: _of_array(prelude.differences, u, a),
    np.empty: functools.partial(_new, None),
    np.empty_like: functools.partial(_like, None),
    np.eye: lambda u, order, /, *, dtype=NONE: Inline(prelude.identity, [order, dtype]),
    np.flip: _flip,
    np.full: _full,
    np.hstack: _concatenate,
    np.identity: lambda u, order, /, dtype=NONE: Inline(prelude.identity, [order, dtype]),
    np.matmul: reductions.matmul,
    np.median: _takes_lists(np.median, lambda u, a, /: _of_array(prelude.median, u, a)),
    np.nonzero: lambda u, a, /: _where(u, a),
    np.ones: functools.partial(_new, _ONE),
    np.ones_like: functools.partial(_like, _ONE),
    np.outer: lambda u, a, b, /: _of_array(prelude.outer, u, a, b),
    np.reshape: lambda u, a, shape, /: _reshape(u, a, shape),
    np.roll: lambda u, a, shift, /: _of_array(prelude.rolled, u, a, shift),
    np.sort: _takes_lists(np.sort, lambda u, a, /: _of_array(prelude.in_order, u, a, _LONGEST_SORT)),
    np.stack: _stack,
    np.vstack: _stack,
    np.where: _where,
    np.zeros: functools.partial(_new, _ZERO),
    np.zeros_like: functools.partial(_like, _ZERO),
    np.linalg.cholesky: reductions.cholesky,
    np.linalg.det: reductions.determinant,
    np.linalg.inv: reductions.inverse,
    np.linalg.norm: _takes_lists(
        np.linalg.norm, lambda u, a, /, ord=NONE, axis=NONE: _of_array(prelude.norm, u, a, ord, axis)
    ),
    np.linalg.solve: reductions.solve,
}
