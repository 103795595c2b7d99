"""Turning a number into one of another type."""

from __future__ import annotations

from .lowering import Lowering
from .values import BOOL, FLOAT, INT, UNKNOWN, Number, Unsupported, Value, literal

INFINITY = literal(float("inf")).reg


def vector(part: str, lanes: int) -> str:
    return part if lanes == 1 else f"<{lanes} x {part}>"


def as_number(value: Value) -> Number:
    if not isinstance(value.type, Number):
        raise Unsupported(f"it takes a {value.type} for a number")
    return value.type


def magnitude(u: Lowering, part: str, register: str) -> str:
    return u.intrinsic("fabs", part, register)


def is_finite(u: Lowering, value: Value) -> str:
    part = value.type.part
    return u.all(u.emit(f"fcmp olt {part} {magnitude(u, part, register)}, {INFINITY}") for register in value.regs)


def cast(u: Lowering, value: Value, to: Number, lanes: int = 1) -> Value:
    """As C does it, with no check."""
    source: Number = value.type
    old, new = vector(source.part, lanes), vector(to.part, lanes)
    if to.kind == "b" and source.kind != "b":
        test = "icmp ne" if source.is_whole else "fcmp une"
        tests = [u.emit(f"{test} {old} {register}, zeroinitializer") for register in value.regs]
        return Value(to, (u.any(tests),))
    if source.kind == "c" and to.kind != "c":
        raise Unsupported("it casts a complex number to a real one")
    if old == new:
        registers = value.regs
    else:
        is_wider = to.bits > source.bits or source.kind == "b"
        if source.is_whole and to.is_whole:
            operation = "trunc" if not is_wider else "sext" if source.kind == "i" else "zext"
        elif source.is_whole:
            operation = "sitofp" if source.kind == "i" else "uitofp"
        elif to.is_whole:
            operation = "fptosi" if to.kind == "i" else "fptoui"
        else:
            operation = "fpext" if is_wider else "fptrunc"
        registers = tuple(u.emit(f"{operation} {old} {register} to {new}") for register in value.regs)
    return Value(to, (*registers, "0.0")[:2] if to.kind == "c" else registers)


def bounds(number: Number) -> tuple[int, int]:
    if number.kind == "i":
        return -(2 ** (number.bits - 1)), 2 ** (number.bits - 1) - 1
    return 0, 1 if number.kind == "b" else 2**number.bits - 1


def require_within(u: Lowering, value: Value, low: int, high: int) -> None:
    """Of an integer."""
    least, most = (value.known,) * 2 if value.known is not UNKNOWN else bounds(value.type)
    if least > high or most < low:
        raise Unsupported(f"{value.known} is out of range")
    sign, part = "s" if value.type.kind == "i" else "u", value.type.part
    tests = [(f"{sign}ge", low)] * (least < low) + [(f"{sign}le", high)] * (most > high)
    u.require(*(u.emit(f"icmp {test} {part} {value.reg}, {bound}") for test, bound in tests))


def require_exact(u: Lowering, value: Value) -> None:
    """That a double can hold it."""
    if value.type.is_whole:
        require_within(u, value, -(2**53), 2**53)


def convert(u: Lowering, value: Value, to: Number) -> Value:
    """It leaves wherever Python or NumPy could raise, warn or wrap around."""
    source = as_number(value)
    if source is to:
        return value
    if to.kind in "iu" and source.is_whole:
        require_within(u, value, *bounds(to))
    elif to.kind in "iu" and source.kind == "f":
        value, (low, high) = cast(u, value, FLOAT), bounds(to)
        above = u.emit(f"fcmp oge double {value.reg}, {literal(float(low)).reg}")
        u.require(above, u.emit(f"fcmp olt double {value.reg}, {literal(float(high + 1)).reg}"))
    elif to.kind in "fc" and to.bits < source.bits:
        if source.is_whole:  # some routes round twice
            require_exact(u, value)
        elif value.known is UNKNOWN or not abs(value.known) < 1e38:
            result = cast(u, value, to)
            for old, new in zip(value.regs, result.regs, strict=False):
                was_large = u.emit(f"fcmp uge double {magnitude(u, 'double', old)}, {INFINITY}")
                u.require(u.any([was_large, is_finite(u, Value(to, (new,)))]))
            return result
    return cast(u, value, to)


def as_index(u: Lowering, value: Value) -> str:
    """As ``__index__`` does, but a truth value is refused, since NumPy takes it for a mask."""
    if as_number(value).kind not in "iu":
        raise Unsupported(f"it takes a {value.type} for an index")
    return convert(u, value, INT).reg


def is_nonzero(u: Lowering, value: Value) -> str:
    return str(bool(value.known)).lower() if value.known is not UNKNOWN else cast(u, value, BOOL).reg


def load_element(u: Lowering, item: Number, address: str, lanes: int = 1) -> Value:
    if item.kind == "b":
        return Value(
            item, (u.emit(f"icmp ne {vector('i8', lanes)} {u.load(vector('i8', lanes), address)}, zeroinitializer"),)
        )
    parts = range(len(item.fields))
    return Value(item, tuple(u.load(vector(item.part, lanes), u.offset(address, at * item.bits // 8)) for at in parts))


def store_element(u: Lowering, value: Value, address: str, lanes: int = 1) -> None:
    item: Number = value.type
    if item.kind == "b":
        u.store(
            vector("i8", lanes), u.emit(f"zext {vector('i1', lanes)} {value.reg} to {vector('i8', lanes)}"), address
        )
        return
    for at, register in enumerate(value.regs):
        u.store(vector(item.part, lanes), register, u.offset(address, at * item.bits // 8))


def in_memory(u: Lowering, value: Value) -> str:
    """The address of a copy."""
    address = u.slot("[2 x i64]")
    store_element(u, value, address)
    return address
