"""Python's built-in functions, and ``math``."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import prelude, scalars, sequences
from .casts import INFINITY, as_number, convert, is_finite, magnitude, require_exact
from .lowering import Fork, Inline, Lowering
from .operators import operate
from .values import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    Array,
    Const,
    Object,
    Unsupported,
    Value,
    class_of,
    compound,
    constant,
    is_compound,
    literal,
    whole,
)

# `math` hands a finite argument to the C library's function of that name, and raises only if the result is not finite.
_OF_THE_C_LIBRARY = (
    *("exp", "expm1", "exp2", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh"),
    *("tanh", "asinh", "acosh", "atanh", "erf", "erfc", "cbrt"),
)


def _extreme(test: Callable[..., Any], u: Lowering, first: Any, /, *others: Value) -> Any:
    if not others and not is_compound(first, tuple, list):
        return Inline(prelude.smallest if test is operator.lt else prelude.largest, [first])
    values = [first, *others] if others else list(first.parts)
    if not values:
        raise Unsupported("it has the extreme of nothing")
    paths = [u.here(values[0])]
    for value in values[1:]:
        chosen = []
        for path in paths:
            best = u.resume(path)
            wins = scalars.operate(u, test, value, best).reg
            if value.type is best.type:
                winner = Value(best.type, (u.select(wins, value.reg, best.reg, best.type.part),))
                chosen.append(u.here(u.as_moved(winner)))
            else:
                yes, no = u.split(wins)
                chosen += [each._replace(value=value) for each in yes] + [each._replace(value=best) for each in no]
        paths = u.merged(chosen)
    return Fork(paths)


def _real(u: Lowering, value: Value) -> Value:
    if as_number(value).kind == "c":
        raise Unsupported("it takes a complex number for a real one")
    return convert(u, value, FLOAT)


def _float(u: Lowering, value: Value, /) -> Value:
    if isinstance(value.type, Const) and value.type.item in ("inf", "+inf", "-inf", "Inf", "-Inf", "nan", "infinity"):
        return literal(float(value.type.item))
    return _real(u, value)


def _rounded(intrinsic: str, u: Lowering, value: Value, /) -> Value:
    kind = as_number(value)
    if kind.kind not in "iuf" or (intrinsic == "trunc" and not issubclass(kind.cls, int | float)):
        raise Unsupported(f"it rounds a {kind}")
    if kind.is_whole:
        require_exact(u, value)  # NumPy's go by way of a float
        return convert(u, value, INT)
    return convert(u, Value(FLOAT, (u.intrinsic(intrinsic, "double", _real(u, value).reg),)), INT)


def _from_c(name: str, u: Lowering, *operands: Value) -> Value:
    values = [_real(u, operand) for operand in operands]
    if len(values) != (2 if name in ("pow", "atan2", "fmod") else 1):
        raise Unsupported(f"it calls `{name}` in that way")
    result = Value(FLOAT, (u.call(name, "double", *(f"double {value.reg}" for value in values)),))
    u.require(*(is_finite(u, value) for value in (result, *values)))
    return result


def _log(u: Lowering, value: Value, base: Value | None = None, /) -> Value:
    result = _from_c("log", u, value)
    return result if base is None else scalars.operate(u, operator.truediv, result, _from_c("log", u, base))


def _sqrt(u: Lowering, value: Value, /) -> Value:
    real = _real(u, value).reg
    u.require(u.emit(f"fcmp oge double {real}, 0.0"))
    return Value(FLOAT, (u.intrinsic("sqrt", "double", real),))


def _classify(test: str, u: Lowering, value: Value, /) -> Value:
    return Value(BOOL, (u.emit(f"fcmp {test} double {magnitude(u, 'double', _real(u, value).reg)}, {INFINITY}"),))


def _scaled(factor: float, u: Lowering, value: Value, /) -> Value:
    return scalars.operate(u, operator.mul, _real(u, value), literal(factor))


def _is_instance(u: Lowering, value: Any, classes: Value, /) -> Value:
    if isinstance(value.type, Object):  # which may claim another class
        raise Unsupported(f"it asks for the class of a {value.type}")
    wanted = tuple(map(constant, classes.parts if is_compound(classes, tuple) else [classes]))
    if not all(isinstance(cls, type) for cls in wanted):
        raise Unsupported("it calls `isinstance` wrongly")
    return literal(issubclass(class_of(value.type), wanted))


def _length(u: Lowering, value: Any, /) -> Value:
    count = sequences.length(u, value)
    return literal(int(count)) if count.isdigit() else whole(count)


def _sum(u: Lowering, items: Value, /, start: Value = literal(0)) -> Inline:  # noqa: B008 (it never changes)
    return Inline(prelude.total, [items, start, literal(sys.version_info >= (3, 12))])


def _absolute(u: Lowering, value: Any, /) -> Any:
    return operate(u, operator.abs, value)


def _power(u: Lowering, base: Any, exponent: Any, /) -> Any:
    return operate(u, operator.pow, base, exponent)


def _divmod(u: Lowering, a: Value, b: Value, /) -> Value:
    if isinstance(a.type, Array) or isinstance(b.type, Array):
        raise Unsupported("it calls `divmod` on arrays")
    return compound(tuple, [scalars.operate(u, function, a, b) for function in (operator.floordiv, operator.mod)])


def _complex(u: Lowering, real: Value, imaginary: Value | None = None, /) -> Value:
    if imaginary is None:
        return convert(u, real, COMPLEX)
    return Value(COMPLEX, (_real(u, real).reg, _real(u, imaginary).reg))


# Their results are iterators, so they are compiled only as what a `for` loop goes through.
WALKS: dict[Any, Callable[..., Any]] = {
    enumerate: sequences.enumerated,
    reversed: sequences.backward,
    zip: sequences.zipped,
    itertools.product: sequences.product,
    np.ndindex: sequences.indices,
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **WALKS,
    abs: _absolute,
    all: lambda u, items, /: Inline(prelude.all_items, [items]),
    any: lambda u, items, /: Inline(prelude.any_item, [items]),
    bool: lambda u, value, /: Value(BOOL, (sequences.truth(u, value),)),
    complex: _complex,
    divmod: _divmod,
    float: _float,
    int: lambda u, value, /: convert(u, value, INT),
    isinstance: _is_instance,
    len: _length,
    list: lambda u, items, /: Inline(prelude.list_of, [items]),
    max: functools.partial(_extreme, operator.gt),
    min: functools.partial(_extreme, operator.lt),
    pow: _power,
    range: sequences.new_range,
    round: functools.partial(_rounded, "roundeven"),
    sum: _sum,
    math.ceil: functools.partial(_rounded, "ceil"),
    math.copysign: lambda u, a, b, /: Value(FLOAT, (u.intrinsic("copysign", "double", _real(u, a).reg, _sign(u, b)),)),
    math.degrees: functools.partial(_scaled, 180 / math.pi),
    math.fabs: lambda u, value, /: Value(FLOAT, (magnitude(u, "double", _real(u, value).reg),)),
    math.floor: functools.partial(_rounded, "floor"),
    math.isfinite: functools.partial(_classify, "olt"),
    math.isinf: functools.partial(_classify, "oeq"),
    math.isnan: functools.partial(_classify, "uno"),
    math.log: _log,
    math.radians: functools.partial(_scaled, math.pi / 180),
    math.sqrt: _sqrt,
    math.trunc: functools.partial(_rounded, "trunc"),
    **{getattr(math, name): functools.partial(_from_c, name) for name in (*_OF_THE_C_LIBRARY, "pow", "atan2", "fmod")},
}


def _sign(u: Lowering, value: Value) -> str:
    """A NaN's sign is not promised, so it must not reach a number."""
    real = _real(u, value).reg
    u.require(u.emit(f"fcmp ord double {real}, 0.0"))
    return real
