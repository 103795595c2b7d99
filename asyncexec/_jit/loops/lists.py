"""Lists. Native code works on a copy of the items, and polls and the exit write its changes back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from . import native
from .arrays import in_bounds
from .casts import as_index
from .inputs import MAX_DEPTH, MAX_ITEM_FIELDS
from .lowering import Fork, Lowering, Path, check_visible
from .values import NONE, Compound, List, Object, Unsupported, Value

_LENGTH, _DATA, _SKIPPED = 8, 16, 24  # offsets in a block
_ITEM_BYTES = 24
_MOST_ITEM_TYPES = 6


def tag_of(u: Lowering, kind: Any) -> int:
    return u.tags.setdefault(kind, len(u.tags))


def _leaves(kind: Any) -> Iterator[Any]:
    if isinstance(kind, Compound):
        for part in kind.parts:
            yield from _leaves(part)
    else:
        yield kind


def _check_item(u: Lowering, kind: Any, outer: Sequence[Any]) -> None:
    for leaf in _leaves(kind):
        if isinstance(leaf, Object):
            raise Unsupported(f"it puts a {leaf} in a list")
        if isinstance(leaf, List):
            if leaf.origin in outer or len(outer) > MAX_DEPTH:
                raise Unsupported("its lists can nest without bound")
            for inner in u.item_types.get(leaf.origin, ()):
                _check_item(u, inner, [*outer, leaf.origin])


def _item_arguments(u: Lowering, items: Value, value: Value) -> tuple[str, ...]:
    check_visible(value.type)
    u.require_no_known_nan(value)
    _check_item(u, value.type, [items.type.origin])
    if len(value.regs) > MAX_ITEM_FIELDS:
        raise Unsupported("it puts a large tuple in a list")
    u.item_types.setdefault(items.type.origin, {})[value.type] = None
    u.charge(2)
    return f"i64 {tag_of(u, value.type)}", f"ptr {u.words(value.type.fields, value.regs)}"


def new_list(u: Lowering, origin: object, values: Sequence[Value]) -> Value:
    block = u.call("new_list", "ptr", "ptr %run", f"ptr {u.frame_at(u.reserve(['block']))}")
    u.require(u.emit(f"icmp ne ptr {block}, null"))
    u.charge(10)
    items = Value(List(origin), (block,))
    for value in values:
        u.checked_call("append_item", f"ptr {block}", *_item_arguments(u, items, value), "i64 0")
    return items


def append(u: Lowering, items: Value, value: Value, /) -> Value:
    u.checked_call("append_item", f"ptr {items.reg}", *_item_arguments(u, items, value), u.logging_argument())
    return NONE


def length(u: Lowering, items: Value) -> str:
    return u.add(u.load("i64", u.offset(items.reg, _LENGTH)), u.load("i64", u.offset(items.reg, _SKIPPED)))


def item_types(u: Lowering, items: Value) -> list[Any]:
    """Those that are known so far. If more turn up later in the unit, it is written again."""
    kinds = list(u.item_types.get(items.type.origin, ()))
    u.read_origins.setdefault(items.type.origin, len(kinds))
    return kinds[:_MOST_ITEM_TYPES]


def _position(u: Lowering, items: Value, index: str) -> str:
    item_types(u, items)  # so that the entry reads them
    u.require(u.compare("eq", u.load("i64", u.offset(items.reg, _SKIPPED)), "0"))
    return in_bounds(u, index, u.load("i64", u.offset(items.reg, _LENGTH)))


def get_item(u: Lowering, items: Value, index: str) -> Fork:
    position = _position(u, items, index)
    address = u.offset(u.load("ptr", u.offset(items.reg, _DATA)), u.mul(position, str(_ITEM_BYTES)))
    tag = u.load("i32", address)
    paths: list[Path] = []
    for kind in item_types(u, items):
        u.block, other = u.branch(u.compare("eq", tag, str(tag_of(u, kind)), "i32"))
        words = u.offset(address, 8)
        if len(kind.fields) > native.ITEM_WORDS:
            words = u.load("ptr", u.offset(u.load("ptr", words), _DATA))
        paths.append(u.here(u.as_moved(Value(kind, u.load_words(kind.fields, words)))))
        u.block = other
    if not paths:
        raise Unsupported("it reads a list that has no numbers or arrays in it")
    return Fork(paths)


def set_item(u: Lowering, items: Value, key: Value, value: Value) -> None:
    position = _position(u, items, as_index(u, key))
    arguments = _item_arguments(u, items, value)
    u.checked_call("set_item", f"ptr {items.reg}", f"i64 {position}", *arguments, u.logging_argument())
