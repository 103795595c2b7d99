"""What ranges, tuples, lists and arrays have in common: a length, items, and being walked by a ``for`` loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import arrays, lists
from .casts import as_index, is_nonzero, load_element, require_within
from .lowering import Fork, Lowering, Path
from .values import (
    INT,
    UNKNOWN,
    Array,
    Const,
    List,
    Number,
    Range,
    Unsupported,
    Value,
    Walk,
    compound,
    is_compound,
    literal,
    whole,
)

_MAX_BOUND, _MAX_FACTOR = 2**62 - 1, 2**24


def new_range(u: Lowering, *ends: Value) -> Value:
    if not 1 <= len(ends) <= 3:
        raise Unsupported("it calls `range` wrongly")
    given = [literal(0), ends[0], literal(1)] if len(ends) == 1 else [*ends, literal(1)][:3]
    start, stop, step = registers = [as_index(u, value) for value in given]
    for register, value in zip(registers, given, strict=True):
        require_within(u, whole(register)._replace(known=value.known), -_MAX_BOUND, _MAX_BOUND)
    u.require(u.compare("ne", step, "0"))
    span, size = u.select(u.compare("slt", step, "0"), u.sub(start, stop), u.sub(stop, start)), u.absolute(step)
    count = span if size == "1" else u.add(u.emit(f"sdiv i64 {u.sub(span, '1')}, {size}"), "1")
    return Value(Range(), (start, stop, step, u.select(u.compare("sgt", span, "0"), count, "0")))


def length(u: Lowering, value: Any) -> str:
    if isinstance(value.type, Array):
        return str(value.shape[0])
    if isinstance(value.type, Range):
        return str(value.regs[3])
    if isinstance(value.type, List):
        return lists.length(u, value)
    if is_compound(value, tuple, list):
        return str(len(value.parts))
    raise Unsupported(f"it takes a {value.type} for a sequence")


def truth(u: Lowering, value: Value) -> str:
    if isinstance(value.type, Number):
        return is_nonzero(u, value)
    if isinstance(value.type, Const):
        return str(bool(value.type.item)).lower()
    if isinstance(value.type, Array):
        u.require(u.compare("eq", u.product(value.shape), "1"))
        return is_nonzero(u, load_element(u, value.type.item, value.data))
    return u.compare("ne", length(u, value), "0")


def item(u: Lowering, value: Value, index: Value, is_checked: bool = False) -> Any:
    """``is_checked`` says that the index is known to lie between 0 and the length."""
    if isinstance(value.type, List):
        return lists.get_item(u, value, as_index(u, index))
    count = length(u, value)
    if is_compound(value, tuple, list) and type(index.known) is int and -int(count) <= index.known < int(count):
        return value.parts[index.known]
    position = index.reg if is_checked else arrays.in_bounds(u, as_index(u, index), count)
    if isinstance(value.type, Range):
        return whole(u.add(value.reg, u.mul(position, value.regs[2])))
    if isinstance(value.type, Array):
        data = u.offset(value.data, u.mul(position, value.strides[0]))
        if value.type.ndim == 1:
            return load_element(u, value.type.item, data)
        return arrays.view_of(u, value, data, value.shape[1:], value.strides[1:])
    paths = []
    for at, part in enumerate(value.parts):
        u.block, other = u.branch(u.compare("eq", position, str(at)))
        paths.append(u.here(part))
        u.block = other
    return Fork(paths)


def sliced_tuple(value: Value, key: Value) -> Value:
    ends = [None if isinstance(end.type, Const) and end.type.item is None else end.known for end in key.parts]
    if UNKNOWN in ends or not all(end is None or type(end) is int for end in ends) or ends[2] == 0:
        raise Unsupported("it slices a tuple by variables")
    return compound(tuple, value.parts[slice(*ends)])


def _walk(kind: str, start: str, parts: Sequence[Value]) -> Value:
    return Value(Walk(kind, tuple(part.type for part in parts)), (start, *(reg for part in parts for reg in part.regs)))


def walk_over(u: Lowering, value: Value) -> Value:
    if isinstance(value.type, Walk):
        return value
    length(u, value)
    return _walk("plain", "0", [compound(tuple, value.parts) if is_compound(value, list) else value])


def enumerated(u: Lowering, items: Value, start: Value = literal(0)) -> Value:  # noqa: B008 (it never changes)
    first = as_index(u, start)
    require_within(u, whole(first)._replace(known=start.known), -_MAX_BOUND, _MAX_BOUND)
    return _walk("enumerate", first, [walk_over(u, items)])


def zipped(u: Lowering, *sequences: Value, strict: Value = literal(False)) -> Value:  # noqa: B008 (it never changes)
    if not sequences or type(strict.known) is not bool:
        raise Unsupported("it calls `zip` in that way")
    if strict.known:
        if any(isinstance(value.type, List | Walk) for value in sequences):  # their lengths can change, or are unknown
            raise Unsupported("it has a strict `zip` of lists or iterators")
        u.require(*(u.compare("eq", length(u, value), length(u, sequences[0])) for value in sequences[1:]))
    return _walk("zip", "0", [walk_over(u, value) for value in sequences])


def backward(u: Lowering, items: Value, /) -> Value:
    return _walk("reversed", length(u, items), [walk_over(u, items)])


def product(u: Lowering, *factors: Value, repeat: Value = literal(1)) -> Value:  # noqa: B008 (it never changes)
    if type(repeat.known) is not int or not 0 < repeat.known <= 8:
        raise Unsupported("its `repeat` is no small literal")
    factors *= repeat.known
    if not factors or not all(isinstance(factor.type, Range) or is_compound(factor, tuple) for factor in factors):
        raise Unsupported("it has a product of other things than ranges and tuples")
    count = "1"
    for factor in factors:
        u.require(*(u.compare("sle", number, str(_MAX_FACTOR)) for number in (count, length(u, factor))))
        count = u.mul(count, length(u, factor))
    return _walk("product", count, [walk_over(u, factor) for factor in factors])


def indices(u: Lowering, *shape: Value) -> Value:
    lengths = shape[0].parts if len(shape) == 1 and is_compound(shape[0], tuple) else shape
    if any(each.type is not INT for each in lengths):
        raise Unsupported("it has an `ndindex` of other things than Python's integers")
    u.require(*(u.compare("sge", each.reg, "0") for each in lengths))
    return product(u, *(new_range(u, each) for each in lengths))


def _positions(u: Lowering, walk: Value, index: str) -> list[str]:
    """In each part of a walk."""
    if walk.type.kind != "product":
        return [index] * len(walk.parts)
    positions = []
    for part in reversed(walk.parts[1:]):
        count = u.intrinsic("smax", "i64", length(u, part.parts[0]), "1")
        positions.append(u.emit(f"urem i64 {index}, {count}"))
        index = u.emit(f"udiv i64 {index}, {count}")
    return [index, *reversed(positions)]


def _mirrored(u: Lowering, walk: Value, index: str) -> str:
    return u.sub(u.sub(walk.reg, "1"), index)


def has_item(u: Lowering, walk: Value, index: str) -> str:
    if walk.type.kind == "plain":
        return u.compare("slt", index, length(u, walk.parts[0]))
    if walk.type.kind == "product":
        return u.compare("slt", index, walk.reg)
    if walk.type.kind == "reversed":
        return u.all([u.compare("slt", index, walk.reg), has_item(u, walk.parts[0], _mirrored(u, walk, index))])
    return u.all([has_item(u, part, index) for part in walk.parts])


def next_item(u: Lowering, walk: Value, index: str) -> list[Path]:
    if walk.type.kind == "plain":
        result = item(u, walk.parts[0], whole(index), is_checked=True)
        return u.merged(result.paths) if isinstance(result, Fork) else [u.here(result)]
    if walk.type.kind == "reversed":
        return next_item(u, walk.parts[0], _mirrored(u, walk, index))
    paths = [u.here((whole(u.add(walk.reg, index)),) if walk.type.kind == "enumerate" else ())]
    for part, position in zip(walk.parts, _positions(u, walk, index), strict=True):
        longer = []
        for path in paths:
            taken = u.resume(path)
            longer += [each._replace(value=(*taken, each.value)) for each in next_item(u, part, position)]
        paths = longer
    return [path._replace(value=compound(tuple, path.value)) for path in paths]
