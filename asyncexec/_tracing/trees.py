"""Nested tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from .._base.device_spec import Device, DeviceSpec
from .._handle.handle import Handle

# The indices, keys and attributes that lead to a leaf.
TreePath = tuple[Any, ...]
# Gives the attributes of a dataclass that is a container, and None for a leaf.
Members = Callable[[Any], dict[str, Any] | None]


class _Attribute(str):
    __slots__ = ()


def is_sequence(item: Any) -> bool:
    cls = type(item)
    return cls is tuple or cls is list or (isinstance(item, tuple) and hasattr(cls, "_make"))


def is_mapping(item: Any) -> bool:
    return type(item) is dict or type(item) is OrderedDict


def fields_of(item: Any) -> dict[str, Any] | None:
    if not hasattr(type(item), "__dataclass_fields__") or isinstance(item, Device | DeviceSpec):
        return None
    return {field.name: getattr(item, field.name) for field in dataclasses.fields(item) if hasattr(item, field.name)}


def result_members(item: Any) -> dict[str, Any] | None:
    """What ``__post_init__`` has added may be traced values too."""
    fields = fields_of(item)
    return None if fields is None else fields | getattr(item, "__dict__", {})


def argument_members(item: Any) -> dict[str, Any] | None:
    """Settings, and an object that only equals itself, reach the traced code as they are."""
    fields = fields_of(item)
    cls: Any = type(item)
    return fields if fields and cls.__eq__ is not object.__eq__ and _holds_handles(fields) else None


def _holds_handles(item: Any) -> bool:
    if is_sequence(item) or is_mapping(item):
        return any(map(_holds_handles, item.values() if is_mapping(item) else item))
    return isinstance(item, Handle) or argument_members(item) is not None


def map_tree(
    function: Callable[[TreePath, Any], Any], tree: Any, members: Members = result_members, path: TreePath = ()
) -> Any:
    """New containers of the same types, with ``function(path, leaf)`` for each leaf."""
    cls = type(tree)
    if is_sequence(tree):
        entries = [map_tree(function, entry, members, (*path, index)) for index, entry in enumerate(tree)]
        return getattr(cls, "_make", cls)(entries)
    if is_mapping(tree):
        return cls((key, map_tree(function, entry, members, (*path, key))) for key, entry in tree.items())
    if (attributes := members(tree)) is None:
        return function(path, tree)
    made = copy.copy(tree)  # its constructor would check or convert what is only a stand-in
    for name, entry in attributes.items():
        object.__setattr__(made, name, map_tree(function, entry, members, (*path, _Attribute(name))))
    return made


def leaves(tree: Any, members: Members = result_members) -> dict[TreePath, Any]:
    found: dict[TreePath, Any] = {}
    map_tree(found.__setitem__, tree, members)
    return found


def filled(tree: Any, replacements: dict[TreePath, Any]) -> Any:
    return map_tree(replacements.get, tree)


class _Blank:
    def __repr__(self) -> str:
        return "*"


_BLANK = _Blank()


def outline(tree: Any) -> Any:
    """The containers alone, to compare and to show: ``(*, {'x': *})``. None counts as an empty container."""
    return map_tree(lambda path, leaf: None if leaf is None else _BLANK, tree)


def comparable(tree: Any) -> Any:
    """An outline without dataclasses, whose own ``==`` may leave out fields or go by identity."""

    def opened(path: TreePath, leaf: Any) -> Any:
        attributes = result_members(leaf)
        return leaf if attributes is None else (type(leaf), comparable(attributes))

    return map_tree(opened, tree, lambda item: None)


def label(name: str, path: TreePath) -> str:
    return name + "".join(f".{key}" if type(key) is _Attribute else f"[{key!r}]" for key in path)
