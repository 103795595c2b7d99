"""Making arrays, taking views of them, and handing them to helpers."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from . import native
from .casts import as_index, in_memory
from .lowering import Lowering
from .values import NONE, UNKNOWN, Array, Const, Number, Unsupported, Value, is_compound, number_of

_DATA_OFFSET = 16  # in a block
_ALLOCATION_WORK = 25


def as_array(value: Any) -> Array:
    if not isinstance(value.type, Array):
        raise Unsupported(f"it takes a {value.type} for an array")
    return value.type


def contiguous_strides(u: Lowering, shape: Sequence[str], size: int) -> list[str]:
    strides = [str(size)]
    for length in reversed(shape[1:]):
        strides.insert(0, u.mul(strides[0], length))
    return strides


def allocate(u: Lowering, item: Number, shape: Sequence[str], is_fortran: str = "false") -> Value:
    """It leaves if the array would be large. Only a matrix can be in Fortran's order."""
    if not 0 < len(shape) <= native.MOST_AXES:
        raise Unsupported(f"it makes an array of {len(shape)} axes")
    site, lengths = u.frame_at(u.reserve(["block"])), u.words(["i64"] * len(shape), shape)
    sizes = (f"i64 {number}" for number in (item.dtype.num, item.size, len(shape)))
    order = u.select(is_fortran, "1", "0")
    block = u.call("new_array", "ptr", "ptr %run", f"ptr {site}", *sizes, f"ptr {lengths}", f"i64 {order}")
    u.require(u.emit(f"icmp ne ptr {block}, null"))
    strides = contiguous_strides(u, shape, item.size)
    if is_fortran != "false":
        other = contiguous_strides(u, shape[::-1], item.size)[::-1]
        strides = [u.select(is_fortran, a, b) for a, b in zip(other, strides, strict=True)]
    charge_for(u, u.product(shape))
    return Value(Array(item, len(shape)), (block, "1", u.load("ptr", u.offset(block, _DATA_OFFSET)), *shape, *strides))


def charge_for(u: Lowering, count: str) -> None:
    u.charge(u.add(u.emit(f"lshr i64 {count}, 3"), str(_ALLOCATION_WORK)))


def view_of(
    u: Lowering, array: Value, data: str, shape: Sequence[str], strides: Sequence[str], **changes: Any
) -> Value:
    if len(shape) > native.MOST_AXES:
        raise Unsupported(f"it makes a view of {len(shape)} axes")
    kind = dataclasses.replace(array.type, ndim=len(shape), **changes)
    return Value(kind, (array.reg, u.new_identity(), data, *shape, *strides))


def transposed(u: Lowering, array: Value) -> Value:
    is_packed = as_array(array).is_packed and array.type.ndim == 1
    return view_of(u, array, array.data, array.shape[::-1], array.strides[::-1], is_packed=is_packed)


def complex_part(u: Lowering, array: Value, position: int) -> Value:
    item = number_of(array.type.item.dtype.char.lower())
    data = u.offset(array.data, position * item.size)
    return view_of(u, array, data, array.shape, array.strides, item=item, is_packed=False)


def is_contiguous(u: Lowering, array: Value) -> str:
    """In C order."""
    expected = contiguous_strides(u, array.shape, array.type.item.size)
    axes = zip(array.shape, array.strides, expected, strict=True)
    return u.all([u.any([u.compare("eq", length, "1"), u.compare("eq", have, want)]) for length, have, want in axes])


def reshaped(u: Lowering, array: Value, shape: Sequence[Value]) -> Value:
    lengths = [as_index(u, length) for length in shape]
    count, free = u.product(array.shape), [at for at, length in enumerate(shape) if length.known == -1][:1]
    given = [length for at, length in enumerate(lengths) if at not in free]
    if not lengths or len(given) > 3:
        raise Unsupported(f"it reshapes to {len(lengths)} axes")
    # Small enough that their product cannot overflow.
    u.require(is_contiguous(u, array), *(u.compare("ult", u.sub(length, "1"), str(2**20)) for length in given))
    for at in free:
        lengths[at] = u.emit(f"udiv i64 {count}, {u.product(given)}")
    u.require(u.compare("eq", u.product(lengths), count))
    return view_of(u, array, array.data, lengths, contiguous_strides(u, lengths, array.type.item.size), is_packed=True)


def in_bounds(u: Lowering, index: str, length: str) -> str:
    """An index that counts from the start."""
    index = u.select(u.compare("slt", index, "0"), u.add(index, length), index)
    u.require(u.compare("ult", index, length))
    return index


def _slice(u: Lowering, key: Value, length: str) -> tuple[str, str, str]:
    """Its start, length and step, as Python adjusts them."""
    start, stop, stride = key.parts
    step = "1" if stride == NONE else as_index(u, stride)
    if stride != NONE and (stride.known is UNKNOWN or not 0 < abs(stride.known) < 2**31):
        u.require(u.compare("ult", u.sub(u.absolute(step), "1"), str(2**31)))
    is_backward = u.compare("slt", step, "0")
    low, high = u.select(is_backward, "-1", "0"), u.select(is_backward, u.sub(length, "1"), length)

    def clamped(end: Value, default: str) -> str:
        if end == NONE:
            return default
        index = as_index(u, end)
        is_negative = u.compare("slt", index, "0")
        from_end = "0" if is_negative == "false" else u.intrinsic("smax", "i64", u.add(index, length), low)
        return u.select(
            is_negative, from_end, "0" if is_negative == "true" else u.intrinsic("smin", "i64", index, high)
        )

    first, last = clamped(start, u.select(is_backward, high, low)), clamped(stop, u.select(is_backward, low, high))
    if start == NONE and stop == NONE and step == "1":
        return "0", length, "1"
    span = u.select(is_backward, u.sub(first, last), u.sub(last, first))
    size, is_empty = u.absolute(step), u.compare("sle", span, "0")
    count = span if size == "1" else u.emit(f"sdiv i64 {u.add(span, u.sub(size, '1'))}, {size}")
    return u.select(is_empty, "0", first), u.select(is_empty, "0", count), u.select(is_empty, "1", step)


def select(u: Lowering, array: Value, key: Value) -> Value | str:
    """For a basic key: a view, or the address of an element."""
    kind = as_array(array)
    entries = list(key.parts) if is_compound(key, tuple) else [key]
    ellipses = [at for at, entry in enumerate(entries) if entry.type == Const(Ellipsis)]
    spare = kind.ndim - sum(entry != NONE for entry in entries) + len(ellipses)
    if spare < 0 or len(ellipses) > 1:
        raise Unsupported("it has too many indices")
    at = ellipses[0] if ellipses else len(entries)
    axes: list[Value | None] = [*entries[:at], *[None] * spare, *entries[at + 1 :]]
    shape, strides, offset, axis, is_packed = [], [], "0", 0, False
    for entry in axes:
        if entry == NONE:
            shape.append("1")
            strides.append("0")
            is_packed = False
            continue
        length, stride = array.shape[axis], array.strides[axis]
        axis += 1
        if entry is None or is_compound(entry, slice):
            start, length, step = ("0", length, "1") if entry is None else _slice(u, entry, length)
            shape.append(length)
            strides.append(u.mul(stride, step))
            is_packed = kind.is_packed and axis == kind.ndim and step == "1"
        else:
            start = in_bounds(u, as_index(u, entry), length)
        offset = u.add(offset, u.mul(start, stride))
    if not shape and ellipses:
        raise Unsupported("it makes an array of no axes")
    data = u.offset(array.data, offset)
    return view_of(u, array, data, shape, strides, is_packed=is_packed) if shape else data


def stretched(u: Lowering, array: Value, shape: Sequence[str]) -> list[str]:
    """Its strides as it is broadcast to a shape, which it must fit."""
    added = len(shape) - array.type.ndim
    axes = zip(array.shape, array.strides, shape[added:], strict=True)
    return [*"0" * added, *(u.select(u.compare("eq", own, full), stride, "0") for own, stride, full in axes)]


def require_fit(u: Lowering, own: Sequence[str], shape: Sequence[str]) -> None:
    """That one shape can be broadcast to the other."""
    if len(own) > len(shape):
        raise Unsupported("it assigns an array to one of fewer axes")
    pairs = zip(own, shape[len(shape) - len(own) :], strict=True)
    u.require(*(u.any([u.compare("eq", have, want), u.compare("eq", have, "1")]) for have, want in pairs))


def described(u: Lowering, values: Sequence[Value], shape: Sequence[str] | None = None) -> list[str]:
    """The addresses of consecutive ``View``s of numbers or arrays, each broadcast to ``shape`` if there is one."""
    first = u.slot(f"[{len(values) * native.VIEW_WORDS} x i64]")
    addresses = [u.offset(first, 8 * native.VIEW_WORDS * position) for position in range(len(values))]
    for value, address in zip(values, addresses, strict=True):
        if isinstance(value.type, Number):
            item, data, lengths = value.type, in_memory(u, value), shape or ()
            strides: Sequence[str] = ["0"] * len(lengths)
        else:
            item, data, lengths = value.type.item, value.data, shape or value.shape
            strides = stretched(u, value, shape) if shape else value.strides
        words = ["i64"] * len(lengths)
        u.store_words(["ptr", "i64", "i64", *words], [data, str(len(lengths)), str(item.size), *lengths], address)
        u.store_words(words, strides, u.offset(address, 8 * (3 + native.MOST_AXES)))
    return addresses


def copy_into(u: Lowering, target: Value, source: Value, is_new: bool = False) -> None:
    """``source`` is a number or an array of the target's dtype. Nobody can see a new target yet."""
    if not target.type.is_writable:
        raise Unsupported("it writes to a read-only array")
    if isinstance(source.type, Array):
        require_fit(u, source.shape, target.shape)
    to, view = described(u, [target, source], target.shape)
    u.checked_call("store", f"ptr {to}", f"ptr {view}", "i64 0" if is_new else u.logging_argument())
    charge_for(u, u.product(target.shape))
