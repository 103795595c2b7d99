"""Compiles assignments. A write is logged if something after it in the statement can still leave."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from . import elementwise, lists, operators, prelude, sequences
from .elementwise import computed, is_array
from .expressions import OPERATORS, Expressions
from .lowering import Inline
from .scopes import attribute_of, entry_of
from .values import NONE, Compound, List, Object, Unsupported, Value, is_compound, literal


class Assignments:
    def __init__(self, expressions: Expressions) -> None:
        self._e, self._u, self._scope = expressions, expressions.u, expressions.scope

    def assign(self, targets: Sequence[ast.expr], node: ast.expr) -> Value:
        first = targets[0]
        if len(targets) == 1 and isinstance(first, ast.Subscript) and not self._e.may_write(first):
            is_display = isinstance(node, ast.List) and self._is_array_name(first.value)
            self._store(first, self._e.temporary(node) if is_display else self._e.lazy(node))
        else:
            self.bind(targets, self._e.value(node))
        return NONE

    def _is_array_name(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and is_array(self._scope.read(node.id))

    def bind(self, targets: Sequence[ast.expr], value: Value) -> None:
        if any(isinstance(target, ast.Tuple | ast.List) for target in targets[1:]):
            raise Unsupported("it unpacks after an assignment")
        pairs = [pair for target in targets for pair in self._unpacked(target, value)]
        is_nested = any(isinstance(part, ast.Tuple | ast.List) for part in getattr(targets[0], "elts", ()))
        if is_nested and any(isinstance(target, ast.Subscript) for target, _ in pairs):
            raise Unsupported("it unpacks after an assignment")
        for target, part in pairs[1:] if self._scope.outer is None else ():
            if isinstance(target, ast.Name):
                self._u.require_no_known_nan(part)  # now, so that its store cannot leave
        for position, (target, part) in enumerate(pairs):
            with self._u.logging(not all(self._cannot_fail(*pair) for pair in pairs[position + 1 :])):
                self._store(target, part)

    def _cannot_fail(self, target: ast.expr, value: Value) -> bool:
        return isinstance(target, ast.Name) and target.id in self._scope.names and not isinstance(value.type, Compound)

    def _unpacked(self, target: ast.expr, value: Value) -> Iterator[tuple[ast.expr, Value]]:
        if not isinstance(target, ast.Tuple | ast.List):
            yield target, value
            return
        self._u.require(self._u.compare("eq", sequences.length(self._u, value), str(len(target.elts))))
        for position, part in enumerate(target.elts):
            item = self._e.once((part, "item"), functools.partial(sequences.item, self._u, value, literal(position)))
            yield from self._unpacked(part, item)

    def _store(self, target: ast.expr, value: Any) -> None:
        u = self._u

        def store() -> Any:
            if isinstance(target, ast.Name):
                u.write(self._scope.variable(target.id), value)
            elif isinstance(target, ast.Attribute):
                owner = self._e.value(target.value).type
                if not isinstance(owner, Object):
                    raise Unsupported(f"it sets an attribute of a {owner}")
                u.write(attribute_of(u, owner, self._scope.source.mangle(target.attr)), value)
            elif isinstance(target, ast.Subscript):
                container, key = self._e.value(target.value), self._e.value(target.slice)
                if not isinstance(container.type, Object):
                    return operators.set_item(u, container, key, value)
                u.write(entry_of(u, container, key), computed(u, value))
            else:
                raise Unsupported("it has a starred target")
            return NONE

        self._e.once((target, "store"), store)

    def update(self, node: ast.AugAssign) -> Value:
        u, e, target, function = self._u, self._e, node.target, OPERATORS[type(node.op)]
        old = e.value(target)
        if isinstance(old.type, List):
            return self._extend(node, old)
        other = e.lazy(node.value)
        if function is operator.matmul or (is_array(old) and not old.type.is_writable):
            raise Unsupported("it cannot update that array")
        new = e.once((node, "result"), lambda: operators.operate(u, function, old, other))
        if not is_array(old):
            self._store(target, e.once((node, "value"), lambda: computed(u, new)))
            return NONE
        elementwise.check_update(u, function, old, new)
        # Python then stores the array where it came from, which changes nothing, if that store is allowed at all.
        is_view = isinstance(target, ast.Subscript) and is_array(e.value(target.value))
        is_view = is_view and not is_array(e.value(target.slice))  # type: ignore[union-attr]
        is_final = is_view or (isinstance(target, ast.Name) and target.id in self._scope.names)
        with self._u.logging(not is_final):
            elementwise.assign(u, old, new)
        if not is_final:
            self._store(target, old)
        return NONE

    def _extend(self, node: ast.AugAssign, items: Value) -> Value:
        more = self._e.temporary(node.value) if _is_flat_display(node.value) else self._e.value(node.value)
        if not isinstance(node.op, ast.Add) or is_array(more):
            raise Unsupported("it updates a list in that way")
        is_local = isinstance(node.target, ast.Name) and node.target.id in self._scope.names
        with self._u.logging(True):
            if is_compound(more, tuple, list):
                for part in more.parts:
                    lists.append(self._u, items, part)
            else:
                self._e.once((node, "result"), lambda: Inline(prelude.put_items, [items, more]))
        if not is_local:
            self._store(node.target, items)
        return NONE


def _is_flat_display(node: ast.expr) -> bool:
    return isinstance(node, ast.List) and not any(isinstance(part, ast.List | ast.Tuple) for part in node.elts)
