"""Operators on Python's numbers and NumPy's scalars. Those of NumPy are not its ufuncs: they warn of other things."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._fusion.llvm_ir import COMPARISONS, OPERATIONS
from . import complex_numbers
from .casts import INFINITY, as_number, bounds, cast, convert, is_finite, magnitude, require_exact, require_within
from .lowering import Lowering
from .ufuncs import call_on_numbers
from .values import FLOAT, INT, NUMBERS, UNKNOWN, Number, Unsupported, Value, literal, number_of, whole

Operator = Callable[..., Any]
UFUNCS: dict[Operator, np.ufunc] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide,
    operator.floordiv: np.floor_divide, operator.mod: np.remainder, operator.pow: np.power,
    operator.lshift: np.left_shift, operator.rshift: np.right_shift, operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor, operator.neg: np.negative, operator.pos: np.positive,
    operator.invert: np.invert, operator.abs: np.absolute, operator.eq: np.equal, operator.ne: np.not_equal,
    operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater, operator.ge: np.greater_equal,
    operator.matmul: np.matmul,
}  # fmt: skip
_OVERFLOW_FLAG = 2


@functools.cache
def result_type(function: Operator, *kinds: Number) -> Number:
    """Asked of the numbers themselves, whose rules are odd: ``1j * np.float64(2)`` is one of Python's."""
    if function is operator.invert and kinds[0].cls is bool:  # it is deprecated
        raise Unsupported("it inverts a bool")
    try:
        with np.errstate(all="ignore"):
            return NUMBERS[type(function(*(kind.cls(1) for kind in kinds)))]
    except (TypeError, KeyError) as error:
        raise Unsupported(f"{function.__name__} takes no {' and '.join(map(str, kinds))}") from error


def operate(u: Lowering, function: Operator, *operands: Value) -> Value:
    result = result_type(function, *map(as_number, operands))
    if all(operand.known is not UNKNOWN for operand in operands) and (folded := _fold(function, operands)):
        return folded
    if UFUNCS[function] in COMPARISONS:
        return Value(result, (_compare(u, UFUNCS[function], *operands),))
    if len(operands) == 1:
        return _unary(u, function, operands[0], result)
    a, b = operands
    if result.kind == "c":
        return complex_numbers.operate(u, function, a, b, result)
    if function is operator.pow:
        return _power(u, a, b, result)
    if function is operator.truediv and a.type.is_whole and b.type.is_whole:
        _check_integer_division(u, a, b)
    a, b = convert(u, a, result), convert(u, b, result)
    if result.kind == "b":
        name = {operator.add: "or", operator.mul: "and"}.get(function) or OPERATIONS["b"][UFUNCS[function]]
        return Value(result, (u.emit(f"{name} i1 {a.reg}, {b.reg}"),))
    return (_on_integers if result.is_whole else _on_floats)(u, function, a, b)


def _fold(function: Operator, operands: tuple[Value, ...]) -> Value | None:
    if function in (operator.pow, operator.lshift) and abs(operands[1].known) > 1024:
        return None
    try:
        return literal(function(*(operand.known for operand in operands)))
    except (ArithmeticError, ValueError) as error:
        raise Unsupported(f"it raises {type(error).__name__}") from error


def _check_integer_division(u: Lowering, a: Value, b: Value) -> None:
    for operand, other in ((a, b), (b, a)):
        if operand.type is INT:
            require_exact(u, operand)  # Python rounds only once
            if other.type.kind in "iu" and not other.type.is_python:
                require_within(u, operand, *bounds(other.type))


def _compare(u: Lowering, ufunc: np.ufunc, a: Value, b: Value) -> str:
    tests = COMPARISONS[ufunc]
    if a.type.is_whole and b.type.is_whole:
        bits = 128 if any(value.type.kind == "u" and value.type.bits == 64 for value in (a, b)) else 64
        wide = Number(int, "i", bits, True, INT.dtype)
        return u.compare(tests["i"], cast(u, a, wide).reg, cast(u, b, wide).reg, wide.part)
    common = result_type(operator.add, a.type, b.type)
    for value in (a, b):
        require_exact(u, value)  # Python compares an int and a float exactly
    a, b = convert(u, a, common), convert(u, b, common)
    if common.kind == "c" and ufunc not in (np.equal, np.not_equal):
        raise Unsupported("it orders complex numbers")
    parts = [u.emit(f"fcmp {tests['f']} {common.part} {x}, {y}") for x, y in zip(a.regs, b.regs, strict=True)]
    return u.any(parts) if ufunc is np.not_equal else u.all(parts)


def _unary(u: Lowering, function: Operator, value: Value, result: Number) -> Value:
    if value.type.kind == "c" and function is operator.abs:
        return complex_numbers.absolute(u, value, result)
    value, part = convert(u, value, result), result.part
    if function is operator.pos or (function is operator.abs and result.kind in "bu"):
        return value
    if function is operator.invert:
        return Value(result, (u.emit(f"xor {part} {value.reg}, {'true' if result.kind == 'b' else -1}"),))
    if not result.is_whole:
        if function is operator.abs:
            return Value(result, (magnitude(u, part, value.reg),))
        return Value(result, tuple(u.emit(f"fneg {part} {register}") for register in value.regs))
    negated = _on_integers(u, operator.sub, Value(result, ("0",)), value)
    if function is operator.neg:
        return negated
    return Value(result, (u.select(u.compare("slt", value.reg, "0", part), negated.reg, value.reg, part),))


def _on_integers(u: Lowering, function: Operator, a: Value, b: Value) -> Value:
    kind: Number = a.type
    part, sign = kind.part, "s" if kind.kind == "i" else "u"
    if function in (operator.floordiv, operator.mod):
        return Value(kind, (_divide_integers(u, function, a, b),))
    if function in (operator.lshift, operator.rshift):
        return Value(kind, (_shift(u, function, a, b),))
    name = OPERATIONS[kind.kind][UFUNCS[function]]
    if name not in ("add", "sub", "mul"):
        return Value(kind, (u.emit(f"{name} {part} {a.reg}, {b.reg}"),))
    pair = f"{{{part}, i1}}"
    both = u.intrinsic(f"{sign}{name}.with.overflow", part, a.reg, b.reg, result=pair)
    fits = u.negate(u.emit(f"extractvalue {pair} {both}, 1"))
    if kind.is_python:
        u.require(fits)
    else:
        with u.unless(fits):
            u.checked_call("ignores", f"i64 {_OVERFLOW_FLAG}")
    return Value(kind, (u.emit(f"extractvalue {pair} {both}, 0"),))


def _divide_integers(u: Lowering, function: Operator, a: Value, b: Value) -> str:
    part = a.type.part
    u.require(u.compare("ne", b.reg, "0", part))
    if a.type.kind == "u":
        return u.emit(f"{'urem' if function is operator.mod else 'udiv'} {part} {a.reg}, {b.reg}")
    u.require(u.any([u.compare("ne", b.reg, "-1", part), u.compare("ne", a.reg, str(bounds(a.type)[0]), part)]))
    rest = u.emit(f"srem {part} {a.reg}, {b.reg}")
    signs_differ = u.compare("slt", u.emit(f"xor {part} {rest}, {b.reg}"), "0", part)
    rounds_down = u.all([u.compare("ne", rest, "0", part), signs_differ])
    if function is operator.mod:
        return u.emit(f"add {part} {rest}, {u.select(rounds_down, b.reg, '0', part)}")
    return u.emit(f"sub {part} {u.emit(f'sdiv {part} {a.reg}, {b.reg}')}, {u.select(rounds_down, '1', '0', part)}")


def _shift(u: Lowering, function: Operator, a: Value, b: Value) -> str:
    kind, part = a.type, a.type.part
    u.require(u.compare("ult", b.reg, str(kind.bits), part))
    if function is operator.rshift:
        return u.emit(f"{'ashr' if kind.kind == 'i' else 'lshr'} {part} {a.reg}, {b.reg}")
    shifted = u.emit(f"shl {part} {a.reg}, {b.reg}")
    if kind.is_python:
        u.require(u.compare("eq", u.emit(f"ashr {part} {shifted}, {b.reg}"), a.reg))
    return shifted


def _on_floats(u: Lowering, function: Operator, a: Value, b: Value) -> Value:
    kind: Number = a.type
    if kind.is_python and function in (operator.truediv, operator.floordiv, operator.mod):
        u.require(u.emit(f"fcmp une double {b.reg}, 0.0"))
    if function in (operator.floordiv, operator.mod):  # Python, NumPy's scalars and its loops share one algorithm
        result = call_on_numbers(u, UFUNCS[function], [a, b], [number_of(kind.dtype)] * 3)
        u.require(is_finite(u, result))
        return Value(kind, result.regs)
    result = Value(kind, (u.emit(f"{OPERATIONS['f'][UFUNCS[function]]} {kind.part} {a.reg}, {b.reg}"),))
    if not kind.is_python:
        check_quiet(u, result, a.reg, b.reg)
    return result


def check_quiet(u: Lowering, result: Value, a: str, b: str) -> None:
    """Leave if NumPy would warn of an exact operation. Reading the flags would take many times as long as this test."""
    part = result.type.part
    with u.unless(u.emit(f"fcmp olt {part} {magnitude(u, part, result.reg)}, {INFINITY}")):
        helper = "is_quiet" if part == "double" else "is_quiet32"
        u.checked_call(helper, *(f"{part} {register}" for register in (result.reg, a, b)))


def _power(u: Lowering, a: Value, b: Value, result: Number) -> Value:
    if result is INT and b.known is not UNKNOWN and b.known < 0:
        result = FLOAT
    # Other pairs go to the ufunc, whose loop may not be the C library's.
    if not result.is_python and (result not in (a.type, b.type) or NUMBERS[np.bool_] in (a.type, b.type)):
        return _mixed_power(u, a, b, result)
    is_square = b.known is not UNKNOWN and b.known == 2
    a, b = convert(u, a, result), convert(u, b, result)
    if result.is_whole and is_square:
        wide = convert(u, a, INT)
        return convert(u, _on_integers(u, operator.mul, wide, wide), result)
    if result.is_whole:
        address = u.slot("i64")
        base, exponent = (f"i64 {convert(u, value, INT).reg}" for value in (a, b))
        u.require(u.compare("ne", u.call("integer_power", "i64", base, exponent, f"ptr {address}"), "0"))
        return convert(u, whole(u.load("i64", address)), result)
    # Not x * x for a square: the C library's result is not always the nearest.
    part = result.part
    value = Value(result, (u.call("pow" if part == "double" else "powf", part, f"{part} {a.reg}", f"{part} {b.reg}"),))
    u.require(is_finite(u, value), is_finite(u, a), is_finite(u, b))
    return value


def _mixed_power(u: Lowering, a: Value, b: Value, result: Number) -> Value:
    if result.is_whole or NUMBERS[np.bool_] in (a.type, b.type):
        raise Unsupported(f"it raises a {a.type} to a {b.type}")
    return call_on_numbers(u, np.power, [a, b], [result] * 3)
