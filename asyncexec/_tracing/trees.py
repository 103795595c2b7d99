"""Nested tuples, lists and dicts."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

# The indices and keys that lead to a leaf.
TreePath = tuple[Any, ...]


def is_sequence(item: Any) -> bool:
    cls = type(item)
    return cls is tuple or cls is list or (isinstance(item, tuple) and hasattr(cls, "_make"))


def is_mapping(item: Any) -> bool:
    return type(item) is dict or type(item) is OrderedDict


def map_tree(function: Callable[[TreePath, Any], Any], tree: Any, path: TreePath = ()) -> Any:
    """New containers of the same types, with ``function(path, leaf)`` for each leaf."""
    cls = type(tree)
    if is_sequence(tree):
        entries = [map_tree(function, entry, (*path, index)) for index, entry in enumerate(tree)]
        return getattr(cls, "_make", cls)(entries)
    if is_mapping(tree):
        return cls((key, map_tree(function, entry, (*path, key))) for key, entry in tree.items())
    return function(path, tree)


def leaves(tree: Any) -> dict[TreePath, Any]:
    found: dict[TreePath, Any] = {}
    map_tree(found.__setitem__, tree)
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


def label(name: str, path: TreePath) -> str:
    return name + "".join(f"[{key!r}]" for key in path)
