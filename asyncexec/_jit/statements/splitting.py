"""Splits statements into *pieces*, so that whatever may not be traceable stands alone, with its operands ready.

``y = np.exp(f(a * b) + c)`` becomes ``push f``, ``push a * b``, ``push pop()(pop())`` and ``y = np.exp(pop() + c)``.
The order of evaluation stays the same. Values wait in a list and not in variables, because NumPy reuses the memory of
an operand that nothing else refers to, and that decides the layout of some results.
"""

from __future__ import annotations

import ast
import builtins
import enum
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from ..reach import is_in_reach
from ..sites import Context
from ..syntax import changed, walk_scope
from .arithmetic import is_for_scalars
from .functions import is_elementwise, is_traced
from .variables import Names, Variables, assigned_names, read_names

# The target of an assignment that pushes its value.
PUSH = ast.Name(".push", ast.Store())
_UNKNOWN = object()


class Kind(enum.Enum):
    INLINE = "is traced with the expression around it"
    DOUBTFUL = "may turn out to be traceable, as a call of a small function does"
    OPAQUE = "is Python's to evaluate"


class _Summary(NamedTuple):
    kind: Kind
    has_work: bool  # something in it may be an op on arrays
    is_whole: bool  # all of it is inline


@dataclass
class Piece:
    """A statement. A node in it that has a ``slot`` reads that place of the stack."""

    statement: Any
    is_traceable: bool
    has_work: bool
    bound: Names  # before it
    live_on_error: Names
    depth: int  # of the stack before it
    base: int  # and after it has popped its operands
    live: Names = field(default_factory=frozenset)  # after it

    def __post_init__(self) -> None:
        self.reads, self.assigns = read_names([self.statement]), assigned_names(self.statement)


class Splitter:
    """Makes the pieces of one run of statements."""

    def __init__(self, context: Context, variables: Variables, counters: Names, stack: str, scratch: str) -> None:
        self._context, self._variables, self._counters = context, variables, counters
        self._stack_name, self._scratch = stack, scratch
        self._pieces: list[Piece] = []
        self._stack: list[Any] = [None]  # the nodes that will pop each value. The first place is not for values.
        self._summaries: dict[int, tuple[ast.AST, _Summary]] = {}
        self._bound: Names = frozenset()
        self._on_error: Names = frozenset()
        self._mask = ""  # the key of the present statement's target, if that may be a mask

    def split(self, run: list[ast.stmt]) -> list[Piece]:
        for statement in run:
            self._bound = self._variables.bound_before[id(statement)]
            self._on_error = self._variables.live_on_error[id(statement)]
            self._statement(statement)
        live = self._variables.live_after[id(run[-1])]
        for piece in reversed(self._pieces):
            piece.live = live
            live = (live - piece.assigns) | piece.reads
        return self._pieces

    def _statement(self, node: Any) -> None:
        if type(node) is ast.AnnAssign and node.simple and node.value is not None:
            node = ast.copy_location(ast.Assign([node.target], node.value), node)
        if type(node) not in (ast.Assign, ast.AugAssign, ast.Return, ast.Expr) or node.value is None:
            return self._emit(node, 1, False, False)
        targets = getattr(node, "targets", [node.target] if type(node) is ast.AugAssign else [])
        is_keyed = len(targets) == 1 and type(targets[0]) is ast.Subscript and not self._is_basic(targets[0].slice)
        self._mask = ast.dump(targets[0].slice) if is_keyed else ""
        summary = self._summary(node.value)
        if type(node) is not ast.AugAssign:
            is_traceable = summary.kind is not Kind.OPAQUE
            if type(node) is ast.Expr:  # only a ufunc with ``out`` can be of any use
                is_traceable &= type(node.value) is ast.Call and is_elementwise(self._resolve(node.value.func))
            value = self._split(node.value)
            return self._emit(changed(node, value=value), 1, is_traceable, is_keyed or self._summary(value).has_work)
        if summary.is_whole and (type(node.target) is not ast.Name or node.target.id in self._bound):
            return self._emit(node, 1, True, True)
        if not summary.has_work and not self._is_stable(node.target):
            return self._emit(node, 1, summary.is_whole, True)
        self._update(node)

    def _update(self, node: Any) -> None:
        """Python loads the target before it evaluates the value, which may change what the target stands for."""
        self._mask = ""
        self._summaries.clear()
        target = node.target
        if self._is_stable(target):
            return self._emit(changed(node, value=self._operand(node.value)), 1, True, True)
        parts = {name: self._hoist(getattr(target, name)) for name in ("value", "slice") if hasattr(target, name)}
        old = changed(target, ctx=ast.Load(), **{name: self._peek(part) for name, part in parts.items()})
        base = len(self._stack)
        load, store, delete = (
            ast.copy_location(ast.Name(self._scratch, context()), target) for context in (ast.Load, ast.Store, ast.Del)
        )
        self._emit(ast.copy_location(ast.Assign([store], old), node), base, True, False)
        self._bound |= {self._scratch}
        self._emit(changed(node, target=store, value=self._operand(node.value)), base, True, True)
        self._emit(ast.copy_location(ast.Assign([changed(target, **parts)], load), node), 1, False, False)
        self._emit(ast.copy_location(ast.Delete([delete]), node), 1, False, False)

    def _emit(self, statement: ast.stmt, base: int, is_traceable: bool, has_work: bool) -> None:
        """It pops the values from ``base`` on, from the left."""
        for pop in self._stack[base:]:
            pop.args = [ast.Constant(base)]
        self._pieces.append(
            Piece(
                statement, is_traceable, is_traceable and has_work, self._bound, self._on_error, len(self._stack), base
            )
        )
        del self._stack[base:]

    def _hoist(self, node: ast.expr) -> Any:
        """Evaluate it now, and give an expression for its value."""
        if self._is_stable(node):
            return node
        base, kind = len(self._stack), self._summary(node).kind
        value = self._split(node)
        push = ast.copy_location(ast.Assign([PUSH], value), node)
        self._emit(push, base, kind is not Kind.OPAQUE, self._summary(value).has_work)
        pop: Any = ast.Call(ast.Attribute(ast.Name(self._stack_name, ast.Load()), "pop", ast.Load()), [], [])
        pop.slot = base
        self._stack.append(pop)
        return ast.copy_location(pop, node)

    def _peek(self, pop: Any) -> Any:
        if not hasattr(pop, "slot"):
            return pop
        peek: Any = ast.Subscript(pop.func.value, ast.Constant(pop.slot), ast.Load())
        peek.slot = pop.slot
        return peek

    def _operand(self, node: ast.expr) -> Any:
        return self._split(node) if self._summary(node).kind is Kind.INLINE else self._hoist(node)

    def _split(self, node: Any) -> Any:
        """What is left of an expression, once all that must stand alone in it has been hoisted."""
        kind, children = self._summary(node).kind, _children(node) or []
        summaries = [self._summary(child) for child in children]
        apart = [
            position
            for position, summary in enumerate(summaries)
            if (kind is not Kind.OPAQUE and not summary.is_whole) or (kind is not Kind.INLINE and summary.has_work)
        ]
        if not apart:
            return node
        for position in range(apart[-1] + 1):
            is_last = position == apart[-1] and kind is Kind.INLINE
            children[position] = (self._operand if is_last else self._hoist)(children[position])
        return _with_children(node, children)

    def _is_stable(self, node: Any) -> bool:
        """Whether it gives the same whenever in the statement it is evaluated, and cannot fail."""
        if type(node) is ast.Name:
            return node.id in self._bound or type(self._resolve(node)) is ModuleType
        if type(node) is ast.Attribute:  # a library's function
            value = self._resolve(node)
            return value is not _UNKNOWN and callable(value) and not self._may_be_inlined(value)
        if type(node) is ast.Slice:
            return all(map(self._is_stable, _children(node) or []))
        return _is_constant(node) or hasattr(node, "slot")

    def _resolve(self, node: ast.expr) -> Any:
        """What a global, or a module's attribute, is now."""
        if type(node) is ast.Attribute:
            owner = self._resolve(node.value)
            return vars(owner).get(node.attr, _UNKNOWN) if type(owner) is ModuleType else _UNKNOWN
        if type(node) is not ast.Name or node.id in self._context.locals or node.id in self._variables.cells:
            return _UNKNOWN
        return self._context.namespace.get(node.id, vars(builtins).get(node.id, _UNKNOWN))

    def _may_be_inlined(self, callee: object) -> bool:
        if type(callee) is FunctionType:
            return is_in_reach(callee.__code__.co_filename)
        return not issubclass(type(callee), type) and type(callee).__module__.partition(".")[0] not in _LIBRARIES

    def _is_basic(self, key: Any) -> bool:
        """Whether a subscript with this key is, by all signs, neither a gather nor a mask."""
        if type(key) in (ast.Tuple, ast.BinOp, ast.UnaryOp):
            return all(map(self._is_basic, _children(key) or []))
        if type(key) is ast.Attribute:
            return self._resolve(key) is None
        return type(key) in (ast.Slice, ast.Constant) or (type(key) is ast.Name and key.id in self._counters)

    def _summary(self, node: Any) -> _Summary:
        if id(node) not in self._summaries:
            self._summaries[id(node)] = node, self._summarise(node)  # with the node, so that its id stays its own
        return self._summaries[id(node)][1]

    def _summarise(self, node: Any) -> _Summary:
        if hasattr(node, "slot") or _is_constant(node):
            return _Summary(Kind.INLINE, False, True)
        children = _children(node)
        if children is None:
            is_choice = type(node) in (ast.IfExp, ast.BoolOp)
            parts = [self._summary(part) for part in ast.iter_child_nodes(node) if is_choice and part._fields]
            is_inline = is_choice and all(part.is_whole for part in parts)
            has_work = is_inline and any(part.has_work for part in parts)
            return _Summary(Kind.INLINE if is_inline else Kind.OPAQUE, has_work, is_inline)
        parts = [self._summary(child) for child in children]
        kind, is_work = self._classify(node)
        is_index = type(node) is ast.Subscript and kind is Kind.INLINE  # its arithmetic is on numbers
        has_work = is_work or any(part.has_work for part in (parts[:1] if is_index else parts))
        return _Summary(kind, has_work, kind is Kind.INLINE and all(part.is_whole for part in parts))

    def _classify(self, node: Any) -> tuple[Kind, bool]:
        """Its kind, and whether it may itself be an op on arrays."""
        kind = type(node)
        if kind is ast.Name:
            may_be_unbound = node.id in self._variables.locals and node.id not in self._bound
            return Kind.OPAQUE if may_be_unbound else Kind.INLINE, False
        if kind is ast.List or (kind is ast.BinOp and type(node.op) is ast.MatMult):
            return Kind.OPAQUE, False
        if kind is ast.Subscript and not self._is_basic(node.slice):
            return Kind.INLINE if self._mask and ast.dump(node.slice) == self._mask else Kind.DOUBTFUL, True
        if kind is not ast.Call:
            return Kind.INLINE, kind in (ast.BinOp, ast.UnaryOp, ast.Compare)
        callee = self._resolve(node.func)
        if is_elementwise(callee) and not node.keywords and len(node.args) <= getattr(callee, "nin", 3):
            return Kind.INLINE, True
        if is_for_scalars(callee) and not node.keywords:
            return Kind.INLINE, False
        if callee is _UNKNOWN or is_traced(callee) or self._may_be_inlined(callee):
            return Kind.DOUBTFUL, True
        return Kind.OPAQUE, False


_LIBRARIES = ("builtins", "numpy")


def counters_of(function: ast.FunctionDef) -> Names:
    """The variables of its loops over a ``range``."""
    loops = [node for node in walk_scope(function.body) if type(node) is ast.For and type(node.iter) is ast.Call]
    ranges = [loop for loop in loops if getattr(loop.iter.func, "id", "") == "range"]  # type: ignore[attr-defined]
    return frozenset().union(*(assigned_names(loop.target) for loop in ranges))


def _is_constant(node: Any) -> bool:
    if type(node) is ast.UnaryOp and type(node.op) is ast.USub:
        return type(node.operand) is ast.Constant and type(node.operand.value) in (int, float)
    return type(node) is ast.Constant


_FIELDS: dict[type, tuple[str, ...]] = {
    ast.Name: (),
    ast.Attribute: ("value",),
    ast.Subscript: ("value", "slice"),
    ast.Slice: ("lower", "upper", "step"),
    ast.UnaryOp: ("operand",),
    ast.BinOp: ("left", "right"),
    ast.Compare: ("left", "comparators"),
    ast.Tuple: ("elts",),
    ast.List: ("elts",),
    ast.Call: ("func", "args", "keywords"),
}


def _children(node: Any) -> list[Any] | None:
    """Its operands, if it evaluates each of them once, from the left, before it does anything itself."""
    if type(node) not in _FIELDS or (type(node) is ast.Compare and len(node.ops) > 1):
        return None
    children = []
    for name in _FIELDS[type(node)]:
        value = getattr(node, name)
        for child in value if type(value) is list else [value]:
            if type(child) is ast.Starred or (type(child) is ast.keyword and child.arg is None):
                return None
            if child is not None:
                children.append(child.value if type(child) is ast.keyword else child)
    return children


def _with_children(node: Any, children: list[Any]) -> Any:
    remaining = iter(children)

    def replaced(old: Any) -> Any:
        if type(old) is list:
            return [replaced(item) for item in old]
        if type(old) is ast.keyword:
            return changed(old, value=next(remaining))
        return None if old is None else next(remaining)

    result = changed(node, **{name: replaced(getattr(node, name)) for name in _FIELDS[type(node)]})
    if type(node) is ast.Call and type(node.func) is ast.Attribute and node.func.end_lineno != node.lineno:
        result.lineno, result.col_offset = node.func.end_lineno, 0  # Python puts a method's call on its name's line
    return result
