"""Compiles expressions.

Where the data decide a value's type, as in ``max(0, x)``, the path forks. The statement is then gone through again for
each other path, and a memo gives it what had been computed before the fork.
"""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..following import Decorated
from . import lists, numpy_functions, operators, prelude, python_functions, sequences
from .elementwise import computed, is_array
from .lowering import Fork, Inline, Lowering, Path
from .scopes import Scope, entry_of, read_member
from .values import (
    BOOL,
    NONE,
    NUMBERS,
    Const,
    List,
    Number,
    Object,
    Unsupported,
    Value,
    compound,
    is_compound,
    literal,
)

OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul, ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip
WRITING_METHODS = ("append", "extend", "fill")
_MOST_PATHS = 24
_LIBRARY = {id(key): value for key, value in (python_functions.FUNCTIONS | numpy_functions.FUNCTIONS).items()}
_CLASSES = {id(cls) for cls in (*NUMBERS, np.ndarray, np.number, np.integer, np.floating, np.generic, list, tuple)}
_PURE_MODULES = ("itertools", "math", "numpy")


def is_constant(item: Any) -> bool:
    """Whether native code is compiled for this very object."""
    is_plain = item is None or item is Ellipsis or type(item) is str or issubclass(type(item), np.dtype)
    return is_plain or id(item) in _LIBRARY or id(item) in _CLASSES


class Expressions:
    """``inline`` compiles a call of a Python function, and ``gather`` a comprehension."""

    def __init__(self, u: Lowering, scope: Scope, inline: Callable[..., Fork], gather: Callable[..., Fork]) -> None:
        self.u, self.scope, self._inline, self._gather = u, scope, inline, gather
        self.last_call: ast.expr | None = None  # after which the statement cannot leave
        self._memo: dict[Any, Any] = {}
        self._pending: list[Path] = []  # each with a memo for its value

    def paths(self, compute: Callable[[], Any]) -> list[Path]:
        """Every way through ``compute`` that native code can finish."""
        u, outer = self.u, (self._memo, self._pending)
        results: list[Path] = []
        self._pending = [u.here(dict(self._memo))]
        while self._pending and len(results) < _MOST_PATHS:
            self._memo = u.resume(self._pending.pop())
            try:
                u.check_size()
                results.append(u.here(compute()))
            except Unsupported as error:
                u.reasons.append(str(error))
        self._memo, self._pending = outer
        return results

    def once(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Whatever can fork, or has an effect, goes through here."""
        if key not in self._memo:
            result = compute()
            if isinstance(result, Inline):
                result = self._inline(result.function, [computed(self.u, each) for each in result.arguments], {})
            if isinstance(result, Fork):
                if not (paths := self.u.merged(result.paths)):
                    raise Unsupported(self.u.reasons.pop() if self.u.reasons else "no path through it is compiled")
                self._pending += [path._replace(value={**self._memo, key: path.value}) for path in paths[1:]]
                result = self.u.resume(paths[0])
            self._memo[key] = result
        return self._memo[key]

    def lazy(self, node: ast.expr) -> Any:
        """A value or a formula."""
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise Unsupported(f"`{ast.unparse(node)}` is a kind of expression that is not compiled")
        return self.once(node, lambda: method(node))

    def value(self, node: ast.expr) -> Value:
        return self.once((node, "value"), lambda: computed(self.u, self.lazy(node)))  # type: ignore[no-any-return]

    def operands(self, nodes: Sequence[ast.expr], are_temporary: bool = False) -> list[Any]:
        """In order. With ``are_temporary`` nothing will keep them, so a list display need not become a list."""
        last_writer = max((at for at, node in enumerate(nodes) if self.may_write(node)), default=0)
        return [
            self.temporary(node)
            if are_temporary and isinstance(node, ast.List | ast.Tuple)
            else self.value(node)
            if at < last_writer
            else self.lazy(node)
            for at, node in enumerate(nodes)
        ]

    def temporary(self, node: ast.expr) -> Value:
        if isinstance(node, ast.List | ast.Tuple):
            return compound(list if isinstance(node, ast.List) else tuple, map(self.temporary, node.elts))
        return self.value(node)

    def may_write(self, node: ast.expr) -> bool:
        """Whether it has a call that is not plainly one of NumPy's or Python's own."""
        return any(isinstance(part, ast.Call) and not self._is_pure(part.func) for part in ast.walk(node))

    def _is_pure(self, callee: ast.expr) -> bool:
        root = callee
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or root.id in self.scope.names:
            return False
        kind = self.scope.read(root.id).type
        item = self.u.inputs.objects[kind.index] if isinstance(kind, Object) else getattr(kind, "item", None)
        return id(item) in _LIBRARY or (type(item) is ModuleType and item.__name__ in _PURE_MODULES)

    def condition(self, node: ast.expr) -> str:
        """Its truth, with all paths merged again."""

        def truth() -> Any:
            if isinstance(node, ast.BoolOp):
                return self._short_circuit(node, lambda part: _boolean(self.condition(part)))
            return _boolean(sequences.truth(self.u, self.value(node)))

        return str(self.once((node, "truth"), lambda: Fork(self.paths(lambda: self.once((node, "any"), truth)))).reg)

    def _short_circuit(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Value]) -> Fork:
        steps = [functools.partial(evaluate, part) for part in node.values]
        return self._chain(steps, stops_at=isinstance(node.op, ast.Or))

    def _chain(self, steps: Sequence[Callable[[], Value]], stops_at: bool) -> Fork:
        """The first value whose truth is ``stops_at``, or else the last."""

        def step() -> Any:
            value = steps[0]()
            if len(steps) == 1:
                return Fork([self.u.here(value)])
            yes, no = self.u.split(sequences.truth(self.u, value))
            stopped, going = (yes, no) if stops_at else (no, yes)
            paths = [path._replace(value=value) for path in stopped]
            for path in going:
                self.u.resume(path)
                paths += self._chain(steps[1:], stops_at).paths
            return Fork(paths)

        return Fork([each for path in self.paths(step) for each in path.value.paths])

    def _Constant(self, node: ast.Constant) -> Value:
        return literal(node.value)

    def _Name(self, node: ast.Name) -> Value:
        return self.scope.read(node.id)

    def _Tuple(self, node: ast.Tuple) -> Value:
        return compound(tuple, map(self.value, node.elts))

    def _Slice(self, node: ast.Slice) -> Value:
        return compound(
            slice, [NONE if end is None else self.value(end) for end in (node.lower, node.upper, node.step)]
        )

    def _List(self, node: ast.List) -> Value:
        return lists.new_list(self.u, node, [self.value(item) for item in node.elts])

    def _ListComp(self, node: ast.ListComp) -> Fork:
        return self._gather(node)

    def _BinOp(self, node: ast.BinOp) -> Any:
        return operators.operate(self.u, OPERATORS[type(node.op)], *self.operands([node.left, node.right]))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _boolean(self.u.negate(self.condition(node.operand)))
        return operators.operate(self.u, OPERATORS[type(node.op)], self.lazy(node.operand))

    def _BoolOp(self, node: ast.BoolOp) -> Fork:
        return self._short_circuit(node, self.value)

    def _IfExp(self, node: ast.IfExp) -> Fork:
        paths = []
        for branch, part in zip(self.u.split(self.condition(node.test)), (node.body, node.orelse), strict=True):
            for path in branch:
                self.u.resume(path)
                paths += self.paths(functools.partial(self.value, part))
        return Fork(paths)

    def _Compare(self, node: ast.Compare) -> Any:
        nodes = [node.left, *node.comparators]
        if len(node.ops) == 1:
            is_search = isinstance(node.ops[0], ast.In | ast.NotIn)
            return self._compare(node, 0, *self.operands(nodes, are_temporary=is_search))

        def link(at: int) -> Any:
            left, right = self.value(nodes[at]), self.value(nodes[at + 1])
            return self.once((node, at), lambda: computed(self.u, self._compare(node, at, left, right)))

        return self._chain([functools.partial(link, at) for at in range(len(node.ops))], stops_at=False)

    def _compare(self, node: ast.Compare, at: int, left: Any, right: Any) -> Any:
        test = node.ops[at]
        if isinstance(test, ast.Is | ast.IsNot):
            items = [kind.item for kind in (left.type, right.type) if isinstance(kind, Const)]
            is_any_object = isinstance(left.type, Object) or isinstance(right.type, Object)
            if not any(item is None or (isinstance(item, type) and not is_any_object) for item in items):
                raise Unsupported("it compares identities")
            computed(self.u, left), computed(self.u, right)  # for their warnings
            return literal((left.type == right.type) == isinstance(test, ast.Is))
        if isinstance(test, ast.In | ast.NotIn):
            if is_array(right) or not isinstance(left.type, Number):
                raise Unsupported(f"it looks for a {left.type} in a {right.type}")
            found = self.once((node, at, "in"), lambda: Inline(prelude.contains, [right, left]))
            return found if isinstance(test, ast.In) else _boolean(self.u.negate(found.reg))
        return operators.operate(self.u, OPERATORS[type(test)], left, right)

    def _Subscript(self, node: ast.Subscript) -> Any:
        owner, key = self.value(node.value), self.value(node.slice)
        if isinstance(owner.type, Object):
            return self.u.read(entry_of(self.u, owner, key))
        return operators.get_item(self.u, owner, key)

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        if isinstance(owner.type, Object | Const):
            return read_member(self.u, owner, self.scope.source.mangle(node.attr))
        if node.attr not in numpy_functions.ATTRIBUTES:
            raise Unsupported(f"it reads `{node.attr}` of a {owner.type}")
        return numpy_functions.ATTRIBUTES[node.attr](self.u, owner)

    def iterable(self, node: ast.expr) -> Value:
        """For a ``for`` loop, the only place where an iterator is compiled."""
        if isinstance(node, ast.Call) and self._is_pure(node.func):
            callee = self.value(node.func).type
            if isinstance(callee, Const) and any(callee.item is walk for walk in python_functions.WALKS):
                arguments = [part for argument in node.args for part in self._iterables(argument)]
                return self._from_library(callee, _LIBRARY[id(callee.item)], arguments, self._keywords(node))  # type: ignore[no-any-return]
        return compound(tuple, map(self.value, node.elts)) if isinstance(node, ast.List) else self.value(node)

    def _iterables(self, argument: ast.expr) -> Sequence[Value]:
        if not isinstance(argument, ast.Starred):
            return [self.iterable(argument)]
        if not is_compound(value := self.value(argument.value), tuple):
            raise Unsupported(f"it unpacks a {value.type}")
        return value.parts

    def _keywords(self, node: ast.Call) -> dict[str, Value]:
        if any(keyword.arg is None for keyword in node.keywords):
            raise Unsupported("it unpacks keywords")
        return {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}

    def _Call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value)
            if not isinstance(owner.type, Object | Const):
                return self._call_method(node, owner, node.func.attr)
        callee = self.value(node.func)
        if isinstance(callee.type, Const) and id(callee.type.item) in _LIBRARY:
            return self._call_library(node, callee.type)
        arguments = [self.value(argument) for argument in node.args]
        if isinstance(callee.type, Object) and callee.type.cls is MethodType:
            steps = (self.u.inputs.step(name, callee.type.index) for name in ("function", "self"))
            callee = compound(MethodType, map(self.u.input, steps))
        if is_compound(callee, MethodType):
            callee, arguments = callee.parts[0], [callee.parts[1], *arguments]
        if isinstance(callee.type, Const) and self.scope.is_prelude:
            return Inline(callee.type.item, arguments)
        if isinstance(callee.type, Object) and issubclass(callee.type.cls, Decorated):
            callee = self.u.input(self.u.inputs.step("wrapped", callee.type.index))
        if not (isinstance(callee.type, Object) and callee.type.cls is FunctionType):
            raise Unsupported(f"it calls `{ast.unparse(node.func)}`")
        return self._inline(callee.type, arguments, self._keywords(node))

    def _call_library(self, node: ast.Call, callee: Const) -> Any:
        if any(callee.item is walk for walk in python_functions.WALKS):
            raise Unsupported(f"it keeps the iterator of `{callee}`")
        if node.args and isinstance(first := node.args[0], ast.GeneratorExp) and len(node.args) == 1:
            if callee.item not in (sum, min, max, any, all) or self.may_write(first):
                raise Unsupported("it has a generator")
            arguments = [self.once(first, lambda: self._gather(first))]
        elif any(self.may_write(keyword.value) for keyword in node.keywords):
            raise Unsupported("it has a call in an option")
        else:
            arguments = self.operands(node.args, are_temporary=True)
            # Only NumPy's functions are written to take formulas.
            if callee.item is not abs and callee.item in python_functions.FUNCTIONS:
                arguments = [computed(self.u, argument) for argument in arguments]
        return self._from_library(callee, _LIBRARY[id(callee.item)], arguments, self._keywords(node))

    def _call_method(self, node: ast.Call, owner: Value, name: str) -> Any:
        if isinstance(owner.type, List):
            methods: Any = {"append": lists.append, "extend": lambda u, *both: Inline(prelude.put_items, both)}
        else:
            methods = numpy_functions.METHODS if is_array(owner) else numpy_functions.NUMBER_METHODS
        if name not in methods:
            raise Unsupported(f"it calls `{name}` of a {owner.type}")
        arguments = [
            self.value(argument) if name in ("append", "extend") else self.temporary(argument) for argument in node.args
        ]
        keywords = self._keywords(node)
        with self.u.logging(node is not self.last_call):
            return self._from_library(name, methods[name], [owner, *arguments], keywords)

    def _from_library(self, name: Any, function: Any, arguments: list[Any], keywords: dict[str, Value]) -> Any:
        try:
            _signature(function).bind(self.u, *arguments, **keywords)
        except TypeError as error:
            raise Unsupported(f"it calls `{name}` with other arguments than are compiled") from error
        return function(self.u, *arguments, **keywords)


_signature = functools.cache(inspect.signature)


def _boolean(register: str) -> Value:
    return literal(register == "true") if register in ("true", "false") else Value(BOOL, (register,))
