"""Walks over syntax trees. Those of ``ast`` would take most of the time that a twin takes to make."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any

_AST = ast.AST


def walk(nodes: Iterable[ast.AST], closed: tuple[type, ...] = ()) -> list[Any]:
    """The nodes and all below them, each before its children. It does not enter those of the ``closed`` classes."""
    found = list(nodes)
    for node in found:
        if type(node) not in closed:
            for value in vars(node).values():
                if type(value) is list:
                    for item in value:
                        if isinstance(item, _AST):
                            found.append(item)
                elif type(value) is not int and isinstance(value, _AST):
                    found.append(value)
    return found


def changed(node: Any, **fields: Any) -> Any:
    """A shallow copy with other fields."""
    kind: Any = type(node)
    twin = kind.__new__(kind)
    vars(twin).update(vars(node), **fields)
    return twin


def replace(node: Any, kind: type, change: Callable[[Any], Any], closed: tuple[type, ...]) -> Any:
    """A node or a list, with ``change`` applied to each outermost node of that ``kind`` below it."""
    if type(node) is list:
        items = node
        for position, item in enumerate(node):
            new = change(item) if type(item) is kind else replace(item, kind, change, closed)
            if new is not item:
                items = list(node) if items is node else items
                items[position] = new
        return items
    if not isinstance(node, _AST) or type(node) in closed:
        return node
    fields = {}
    for name, value in vars(node).items():
        if type(value) is not int:
            new = change(value) if type(value) is kind else replace(value, kind, change, closed)
            if new is not value:
                fields[name] = new
    return changed(node, **fields) if fields else node


def locate(node: Any, place: tuple[Any, ...] = (1, 0, 1, 0)) -> Any:
    """Give each node that has no position its parent's."""
    if type(node) is list:
        for item in node:
            locate(item, place)
    elif type(node) is not int and isinstance(node, _AST):
        fields = vars(node)
        if "lineno" in fields:
            place = fields["lineno"], fields["col_offset"], fields.get("end_lineno"), fields.get("end_col_offset")
        elif node._attributes:
            fields["lineno"], fields["col_offset"], fields["end_lineno"], fields["end_col_offset"] = place
        for value in fields.values():
            locate(value, place)
    return node
