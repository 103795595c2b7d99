"""Finds the variable that a name or an attribute stands for."""

from __future__ import annotations

import builtins
from types import MethodType, ModuleType
from typing import Any

from ..source import Source
from . import native
from .lowering import Lowering, Variable
from .values import Const, Object, Unsupported, Value, compound, literal


class Scope:
    """The names of the unit's own function, or of one inlined call.

    ``function`` is an object of the entry's, or for the prelude the function itself, whose globals never change.
    """

    def __init__(self, u: Lowering, source: Source, function: Any, names: frozenset[str], outer: Scope | None) -> None:
        self.u, self.source, self.function, self.names, self.outer = u, source, function, names, outer
        self.depth: int = 0 if outer is None else outer.depth + 1
        self.variables: dict[str, Variable] = {}
        self.fixed: dict[str, Value] = {}  # parameters that are never assigned, which keep their literals

    @property
    def is_prelude(self) -> bool:
        return not isinstance(self.function, Object)

    def local(self, name: str) -> Variable:
        if name not in self.variables:
            self.variables[name] = Variable(is_visible=self.outer is None)
        return self.variables[name]

    def has_value(self, name: str) -> bool:
        return name in self.fixed or self.variables.get(name) in self.u.types

    def read(self, name: str) -> Value:
        if name in self.fixed:
            return self.fixed[name]
        if self.is_prelude and name not in self.names:
            return Value(Const(self.function.__globals__.get(name) or getattr(builtins, name)))
        return self.u.read(self.variable(name, is_read=True))

    def variable(self, name: str, is_read: bool = False) -> Variable:
        if name in self.names or name.startswith("."):
            return self.local(name)
        inputs, index, name = self.u.inputs, self.function.index, self.source.mangle(name)
        free = inputs.objects[index].__code__.co_freevars
        if name in free:
            return self.u.place(inputs.step("contents", inputs.step("cell", index, free.index(name)).index))
        step = inputs.step("item", inputs.step("globals", index).index, name)
        if step.item is native.MISSING and is_read:
            step = inputs.step("item", inputs.step("builtins", index).index, name)
        return self.u.place(step)


def attribute_of(u: Lowering, owner: Object, name: str) -> Variable:
    if owner.cls is ModuleType:
        return u.place(u.inputs.step("item", u.inputs.step("namespace", owner.index).index, name))
    return u.place(u.inputs.step("attribute", owner.index, name))


def read_member(u: Lowering, owner: Value, name: str) -> Value:
    """Of an object or a constant."""
    kind = owner.type
    if isinstance(kind, Const):
        if type(kind.item) is ModuleType:  # in the prelude
            return literal(getattr(kind.item, name))
        if name in ("kind", "type", "itemsize") and hasattr(kind.item, "isnative"):  # a dtype
            return literal(getattr(kind.item, name))
        raise Unsupported(f"it reads `{name}` of {kind}")
    if kind.cls is not ModuleType and u.inputs.peek("method", kind.index, name) is not native.MISSING:
        return compound(MethodType, [u.input(u.inputs.step("method", kind.index, name)), owner])
    return u.read(attribute_of(u, kind, name))


def entry_of(u: Lowering, owner: Value, key: Value) -> Variable:
    """Of a dictionary, by a literal key."""
    if owner.type.cls is not dict or not (isinstance(key.type, Const) and type(key.type.item) is str):
        raise Unsupported(f"it indexes a {owner.type} by a {key.type}")
    return u.place(u.inputs.step("item", owner.type.index, key.type.item))
