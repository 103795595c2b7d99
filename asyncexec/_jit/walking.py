"""Walks over syntax trees. Those of ``ast`` would take most of the time that a twin takes to make."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any

_AST, _EXPR, _NAME = ast.AST, ast.Expr, ast.Name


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


def filled(node: Any, parts: dict[str, Any], position: dict[str, int]) -> Any:
    """A copy of a template at that position. ``syntax.statements`` says how ``parts`` take the place of names."""
    kind: Any = type(node)
    if kind is list:
        items: list[Any] = []
        for item in node:
            item = filled(item, parts, position)
            items += item if type(item) is list else (item,)
        return items
    if kind is int or not isinstance(node, _AST) or not node._fields + node._attributes:
        return node
    name: Any = node.value if kind is _EXPR else node  # type: ignore[attr-defined]
    if type(name) is _NAME and name.id in parts:
        part = parts[name.id]
        if type(part) is list or (name is node and isinstance(part, _AST)):
            return part
        if name is node:
            return _NAME(part, name.ctx, **position) if type(part) is str else ast.Constant(part, **position)  # type: ignore[arg-type]
    copy = kind.__new__(kind)
    fields = vars(copy)
    for field, value in vars(node).items():
        fields[field] = position[field] if field in position else filled(value, parts, position)
    return copy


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
