"""Arithmetic on single complex numbers. It leaves unless all is finite, since the special cases differ by version."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .casts import convert, is_finite, is_nonzero, magnitude
from .lowering import Lowering
from .ufuncs import call_on_numbers
from .values import COMPLEX, FLOAT, Number, Unsupported, Value, literal

Pair = tuple[str, ...]


@functools.cache
def _rounds_each_product(cls: Any) -> bool:
    """A compiler may have fused the multiplication and the addition."""
    x = cls(1 + float(np.finfo(cls).eps) * 3) * cls(1 + 1j)
    return bool((x * x).real == 0)


def operate(u: Lowering, function: Callable[..., Any], a: Value, b: Value, kind: Number) -> Value:
    if not _rounds_each_product(kind.cls):
        raise Unsupported("this build's complex products are fused")
    if function is operator.pow:
        result = _square(u, a, b, kind)
    elif kind.is_python and sys.version_info >= (3, 14) and (a.type.kind != "c" or b.type.kind != "c"):
        result = _with_real(u, function, a, b)
    else:
        # Scalars of which neither can hold the other go to the ufunc, whose products may be fused.
        is_ufuncs = not kind.is_python and kind not in (a.type, b.type)
        has_bool = not kind.is_python and any(value.type.cls is np.bool_ for value in (a, b))
        if function is operator.mul and (is_ufuncs or has_bool):
            raise Unsupported(f"it multiplies a {a.type} by a {b.type}")
        a, b = convert(u, a, kind), convert(u, b, kind)
        if function is operator.truediv and not kind.is_python:
            result = call_on_numbers(u, np.divide, [a, b], [kind] * 3).regs
        else:
            result = _arithmetic(u, function, a, b)
    u.require(is_finite(u, Value(kind, result)))
    return Value(kind, result)


def _arithmetic(u: Lowering, function: Callable[..., Any], a: Value, b: Value) -> Pair:
    part = a.type.part

    def do(name: str, x: str, y: str) -> str:
        return u.emit(f"{name} {part} {x}, {y}")

    (ar, ai), (br, bi) = a.regs, b.regs
    if function is operator.mul:
        return do("fsub", do("fmul", ar, br), do("fmul", ai, bi)), do("fadd", do("fmul", ar, bi), do("fmul", ai, br))
    if function is not operator.truediv:
        name = "fadd" if function is operator.add else "fsub"
        return do(name, ar, br), do(name, ai, bi)
    # Smith's method, which scales by the divisor's larger part.
    u.require(is_finite(u, a), is_finite(u, b))
    is_real_larger = u.emit(f"fcmp oge {part} {magnitude(u, part, br)}, {magnitude(u, part, bi)}")
    large, small = u.select(is_real_larger, br, bi, part), u.select(is_real_larger, bi, br, part)
    ratio = do("fdiv", small, large)
    scale = do("fadd", large, do("fmul", small, ratio))
    scaled_real, scaled_imaginary = do("fmul", ar, ratio), do("fmul", ai, ratio)
    real = u.select(is_real_larger, do("fadd", ar, scaled_imaginary), do("fadd", scaled_real, ai), part)
    imaginary = u.select(is_real_larger, do("fsub", ai, scaled_real), do("fsub", scaled_imaginary, ar), part)
    return do("fdiv", real, scale), do("fdiv", imaginary, scale)


def _with_real(u: Lowering, function: Callable[..., Any], a: Value, b: Value) -> Pair:
    """From 3.14 Python does not make a complex number of the real one first, which changes the signs of zeros."""
    is_left = a.type.kind != "c"
    x, (real, imaginary) = convert(u, a if is_left else b, FLOAT).reg, (b if is_left else a).regs
    if function is operator.add:
        return u.emit(f"fadd double {real}, {x}"), imaginary
    if function is operator.sub and is_left:
        return u.emit(f"fsub double {x}, {real}"), u.emit(f"fneg double {imaginary}")
    if function is operator.sub:
        return u.emit(f"fsub double {real}, {x}"), imaginary
    if function is operator.truediv and is_left:
        result = _arithmetic(u, function, convert(u, a, COMPLEX), b)
        u.require(*(is_nonzero(u, Value(FLOAT, (part,))) for part in result))
        return result
    name = "fmul" if function is operator.mul else "fdiv"
    return u.emit(f"{name} double {real}, {x}"), u.emit(f"{name} double {imaginary}, {x}")


def _square(u: Lowering, a: Value, b: Value, kind: Number) -> Pair:
    if a.type is not kind or type(b.known) is not int or b.known != 2:
        raise Unsupported("it has a complex power other than a square")
    square = Value(kind, _arithmetic(u, operator.mul, a, a))
    if kind.is_python:  # which starts from one
        return _arithmetic(u, operator.mul, literal(1 + 0j), square)
    is_zero = u.negate(is_nonzero(u, a))
    return tuple(u.select(is_zero, "0.0", register, kind.part) for register in square.regs)


def absolute(u: Lowering, value: Value, kind: Number) -> Value:
    parts = (f"{kind.part} {register}" for register in value.regs)
    result = Value(kind, (u.call("hypot" if kind.bits == 64 else "hypotf", kind.part, *parts),))
    u.require(is_finite(u, result))
    return result
