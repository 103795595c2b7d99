"""Follows pieces with the values at hand, and makes a plan of as many as gain."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from ..._base.thresholds import FOR_SIX_OPS, LEFT_TO_FUSION
from ..following import Decorated
from ..reach import is_in_reach
from ..sites import Site
from ..source import Source, find_source
from ..syntax import local_names
from . import arithmetic, functions, moves, plans
from .finishing import declining_plan, finished_plan
from .plans import call_method_of, load_cell, load_global
from .recording import Recorder
from .splitting import PUSH, Piece
from .steps import SCALARS
from .values import ELIDED, Known, Lazy, Method, Place, Untraceable
from .variables import Names, read_names

_MAX_DEPTH = 4  # of calls
_MAX_BYTECODE = 4000  # of a function that is inlined
_MAX_SMALL_PIECES = 3  # in a row, with ops on small arrays only
_NOT_PLAIN = ~(inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS | inspect.CO_NESTED) & 0x3FF


class Window(NamedTuple):
    """The pieces that a hook may cover, and the variables that it is given."""

    pieces: list[Piece]
    names: list[str]
    locals: Names
    source: Source
    filename: str


def plan_for(site: Site, window: Window, stack: list[Any], variables: tuple[Any, ...]) -> Any:
    """None if nothing can be said of other calls than this one."""
    try:
        tracer = Tracer(window, stack, variables)
        count, stores = tracer.survey()
        if count and (count, stores) != (tracer.begun, True):
            tracer = Tracer(window, stack, variables)  # what went further cannot be taken back
            for position in range(count):
                tracer.piece(window.pieces[position], stores or position < count - 1)
    except Untraceable:  # another thread has changed something
        return None
    except (MemoryError, RecursionError):
        return None
    recorder = tracer.recorder
    if count and (recorder.has_large_routine or any(group.gains() for group in recorder.groups)):
        site.fuses_much |= any(math.prod(group.domain) >= LEFT_TO_FUSION for group in recorder.groups)
        return tracer.finish(window.pieces[:count])
    return declining_plan(recorder) if tracer.is_lasting else None


@dataclass(slots=True)
class _Binding:
    name: str
    value: Any
    was_read: bool = False


@dataclass(slots=True)
class _Frame:
    function: Known  # which has its globals and its closure
    locals: Any
    source: Source
    filename: str
    depth: int
    bindings: dict[str, _Binding] = field(default_factory=dict)


class Tracer:
    def __init__(self, window: Window, stack: list[Any], variables: tuple[Any, ...]) -> None:
        self.recorder = recorder = Recorder()
        self.begun = 0  # pieces
        self.is_lasting = True
        self._window = window
        self._stack: list[Any] = [recorder.new(value) for value in stack]
        self._frame = _Frame(self._stack[0], window.locals, window.source, window.filename, 0)
        for name, value in zip(window.names, variables, strict=True):
            self._frame.bindings[name] = _Binding(name, recorder.new(value))
        self._outcomes: list[Any] = []  # values, bindings, and tuples of those
        self._needed: set[str] = set()  # by the stores that are left to Python
        self._has_ended = False

    def survey(self) -> tuple[int, bool]:
        """How many pieces to cover, and whether the last one's store is among that."""
        count = small = 0
        recorder = self.recorder
        for piece in self._window.pieces:
            large_ops, small_ops = recorder.large_ops, recorder.small_ops
            try:
                self.piece(piece, True)
            except _StoreUntraceable:
                return (self.begun, False) if recorder.large_ops > large_ops else (count, True)
            except Untraceable as reason:
                self.is_lasting = reason.lasting
                break
            if recorder.large_ops > large_ops or (self._has_ended and count):
                count, small = self.begun, 0
            small += recorder.small_ops > small_ops
            if self._has_ended or not count or small > _MAX_SMALL_PIECES:
                break
        return count, True

    def piece(self, piece: Piece, stores: bool) -> None:
        self.begun += 1
        node = piece.statement
        if type(node) is ast.Return:
            self._outcomes.append(self._value(node.value))
            self._has_ended = True
        elif type(node) is ast.Expr:
            self._value(node.value)
            self._outcomes.append(self.recorder.constant(None))
        elif type(node) is ast.AugAssign:
            self._outcomes.append(self._update(node))
        elif node.targets[0] is PUSH:
            self._stack[piece.base :] = [self._value(node.value)]
            self._outcomes.append(self.recorder.constant(None))
            return
        elif [type(target) for target in node.targets] != [ast.Subscript]:
            value = self._value(node.value)
            bound = [self._bind(target, value) for target in node.targets]
            self._outcomes.append(bound[0] if len(bound) == 1 else value)
        elif stores:
            self._store(node.targets[0], node.value)
            self._outcomes.append(self.recorder.constant(False))
        else:
            self._outcomes += [self.recorder.constant(True), self._bind(node.targets[0], self._value(node.value))]
        del self._stack[piece.base :]

    def finish(self, pieces: list[Piece]) -> Any:
        live = pieces[-1].live | self._needed
        on_error = frozenset().union(*(piece.live_on_error for piece in pieces))

        def needed(outcome: Any) -> Any:
            if type(outcome) is tuple:
                return tuple(map(needed, outcome))
            if type(outcome) is not _Binding:
                return outcome
            is_live = outcome.name in live and self._frame.bindings[outcome.name] is outcome
            # A value that nothing here reads is there for someone's sake.
            if type(outcome.value) is Lazy and outcome.was_read and not is_live and outcome.name not in on_error:
                return self.recorder.constant(ELIDED)
            return outcome.value

        first, last = pieces[0].statement.lineno, pieces[-1].statement.end_lineno
        lines = f"line {first}" if first >= last else f"lines {first} to {last}"
        return finished_plan(self.recorder, [needed(outcome) for outcome in self._outcomes], self._stack, lines)

    # Statements

    def _bind(self, target: Any, value: Any) -> Any:
        """Gives the outcome. Python itself stores to whatever is no local variable, so the trace ends there."""
        if type(target) is ast.Name and target.id in self._frame.locals:
            binding = self._frame.bindings[target.id] = _Binding(target.id, value)
            return binding
        if type(target) in (ast.Tuple, ast.List):
            items = self.recorder.items(value)
            if len(items) != len(target.elts) or ast.Starred in map(type, target.elts):
                raise Untraceable("the unpacking fails, or has a star")
            return tuple([self._bind(*pair) for pair in zip(target.elts, items, strict=True)])
        self._end()
        self._needed |= read_names([target])
        return value

    def _end(self, has_written: bool = True) -> None:
        if has_written and self._frame.depth:
            raise Untraceable("a function that it calls changes something")
        self._has_ended |= has_written

    def _store(self, target: Any, source: ast.expr) -> None:
        recorder = self.recorder
        is_keyed = not isinstance(target.slice, ast.Slice | ast.Tuple | ast.Constant)
        if is_keyed and self._store_selected(target, lambda _: self._value(source)):
            return
        value = self._value(source)
        try:
            array, key = self._value(target.value), self._value(target.slice)
            if not recorder.is_array(array):
                raise Untraceable("it stores to no array")
            view = arithmetic.item(recorder, array, key)
            self._at(target)
            arithmetic.assign(recorder, view, value)
            self._end()
        except Untraceable as reason:
            raise (reason if self._frame.depth else _StoreUntraceable(str(reason))) from None

    def _store_selected(self, target: ast.Subscript, new_value: Any) -> bool:
        """False if the key is no mask. An op in it has then been traced out of turn, but the store will fail too."""
        recorder = self.recorder
        recorder.is_fragile = True
        large_ops = recorder.large_ops
        try:
            array, key = self._value(target.value), self._value(target.slice)
            is_mask = arithmetic.is_mask_of(recorder, array, key)
        except Untraceable:
            is_mask = False
        if not is_mask:
            recorder.is_fragile, recorder.large_ops = False, large_ops
            return False
        if recorder.mask is not None:
            raise Untraceable("one masked store is inside another")
        array, recorder.mask, recorder.is_fragile = recorder.operand(array), recorder.operand(key), True
        self._end(arithmetic.assign_selected(recorder, array, new_value(array)))
        recorder.mask, recorder.is_fragile = None, False
        return True

    def _update(self, node: ast.AugAssign) -> Any:
        recorder, target = self.recorder, node.target
        if type(node.op) not in arithmetic.OPERATORS:
            raise Untraceable("it is a matrix product")
        call, function = arithmetic.OPERATORS[type(node.op)]

        def updated(old: Any) -> Any:
            operands = [old, self._value(node.value)]
            self._at(node)
            into = recorder.operand(old) if recorder.is_array(old) else None
            return arithmetic.elementwise(recorder, call, function, operands, into)

        if isinstance(target, ast.Subscript):
            is_keyed = not isinstance(target.slice, ast.Slice | ast.Tuple | ast.Constant)
            if is_keyed and self._store_selected(target, lambda array: updated(arithmetic.select(recorder, array))):
                return recorder.constant(False)
            container = self._value(target.value)
            if not recorder.is_array(container):
                recorder.require(container, (list, dict))
            old = arithmetic.item(recorder, container, self._value(target.slice))
        else:
            old = self._value(target)
        if recorder.is_array(old):
            if getattr(old, "mask", None) is not None:
                raise Untraceable("selected elements are updated")
            self._end(arithmetic.replace_contents(recorder, old, updated(old)))
            return recorder.constant(False) if isinstance(target, ast.Subscript) else self._bind(target, old)
        if isinstance(target, ast.Subscript):
            raise Untraceable("it updates one element")
        return self._bind(target, updated(recorder.require(old, SCALARS)))

    def _block(self, block: list[Any]) -> Any:
        """Of a function that is inlined. Gives what it returns, or None if it goes on."""
        for node in block:
            if type(node) is ast.Return:
                return self._value(node.value)
            if type(node) is ast.If:
                result = self._block(node.body if self.recorder.truth(self._value(node.test)) else node.orelse)
                if result is not None:
                    return result
            elif type(node) is ast.Assign and [type(target) for target in node.targets] == [ast.Subscript]:
                self._store(node.targets[0], node.value)
            elif type(node) is ast.Assign or (type(node) is ast.AnnAssign and node.value is not None):
                value = self._value(node.value)
                for target in [node.target] if isinstance(node, ast.AnnAssign) else node.targets:
                    self._bind(target, value)
            elif type(node) is ast.AugAssign:
                self._update(node)
            elif type(node) is ast.Assert:
                if not self.recorder.truth(self._value(node.test)):
                    raise Untraceable("an assertion fails")
            elif type(node) is ast.Expr:
                self._value(node.value)
            elif type(node) is not ast.Pass:
                raise Untraceable("a function that it calls has another kind of statement")
        return None

    # Expressions

    def _at(self, node: Any, line: int | None = None) -> None:
        frame = self._frame
        self.recorder.place = Place(
            self.recorder.place.turn, frame.filename, line or node.lineno, frame.function.register
        )

    def _value(self, node: Any) -> Any:
        recorder, kind = self.recorder, type(node)
        recorder.require_no_write()
        if node is None or kind is ast.Constant:
            return recorder.constant(None if node is None else node.value)
        if hasattr(node, "slot"):
            return self._stack[node.slot]
        if kind is ast.Name:
            return self._name(node.id)
        if kind is ast.Attribute:
            return arithmetic.attribute(recorder, self._value(node.value), self._frame.source.mangle(node.attr))
        if kind is ast.Tuple:
            return tuple([self._value(part) for part in node.elts])
        if kind is ast.Slice:
            return arithmetic.make_slice(recorder, [self._value(part) for part in (node.lower, node.upper, node.step)])
        if kind is ast.Subscript:
            container, key = self._value(node.value), self._value(node.slice)
            if arithmetic.is_selection(recorder, container, key):
                return arithmetic.select(recorder, container)
            return moves.subscript(recorder, container, key)
        if kind is ast.IfExp:
            return self._value(node.body if recorder.truth(self._value(node.test)) else node.orelse)
        if kind is ast.BoolOp:
            for part in node.values[:-1]:
                if recorder.truth(value := self._value(part)) is (type(node.op) is ast.Or):
                    return value
            return self._value(node.values[-1])
        if kind is ast.Call:
            return self._call(node)
        if kind is ast.BinOp:
            return self._operator(node, node.op, [node.left, node.right])
        if kind is ast.UnaryOp:
            return self._operator(node, node.op, [node.operand])
        if kind is ast.Compare and len(node.ops) == 1:
            return self._operator(node, node.ops[0], [node.left, *node.comparators])
        raise Untraceable("it has another kind of expression")

    def _operator(self, node: ast.expr, operator: ast.AST, parts: Sequence[ast.expr]) -> Any:
        recorder, kind = self.recorder, type(operator)
        values = [self._value(part) for part in parts]
        if kind is ast.Not:
            return recorder.constant(not recorder.truth(values[0]))
        if kind in (ast.Is, ast.IsNot) and getattr(parts[1], "value", 0) is None:
            is_none = type(values[0]) is Known and recorder.type_of(values[0]) is type(None)
            return recorder.constant(is_none is (kind is ast.Is))
        if kind not in arithmetic.OPERATORS:
            raise Untraceable("it has another kind of operator")
        self._at(node)
        return arithmetic.elementwise(recorder, *arithmetic.OPERATORS[kind], values)

    def _name(self, name: str) -> Any:
        frame, recorder = self._frame, self.recorder
        if name in frame.bindings:
            frame.bindings[name].was_read = True
            return frame.bindings[name].value
        if name in frame.locals:
            raise Untraceable("a variable may be unbound")
        name, cells = frame.source.mangle(name), frame.function.value.__code__.co_freevars
        if name in cells:
            return recorder.call(load_cell, frame.function, recorder.constant(cells.index(name)))
        return recorder.call(load_global, frame.function, recorder.constant(name))

    def _call(self, node: ast.Call) -> Any:
        callee = self._value(node.func)
        arguments = [self._value(argument) for argument in node.args]
        options = {keyword.arg: self._value(keyword.value) for keyword in node.keywords if keyword.arg}
        if len(options) < len(node.keywords) or type(callee) not in (Known, Method):
            raise Untraceable("a call has a double star, or calls an array")
        if type(callee) is Method or functions.is_traced(callee.value):
            self._at(node, node.func.end_lineno if type(node.func) is ast.Attribute else None)
            result = functions.call(self.recorder, callee, arguments, options)
            self._end(self.recorder.has_written)
            return result
        return self._inline(callee, arguments, options)

    # Calls of the user's functions

    def _inline(self, callee: Known, arguments: list[Any], options: dict[str, Any]) -> Any:
        recorder = self.recorder
        kind = recorder.type_of(callee)
        if kind is MethodType:
            function, owner = (self._member(callee, name) for name in ("__func__", "__self__"))
            return self._inline(function, [owner, *arguments], options)
        if issubclass(kind, Decorated):
            return self._inline(self._member(callee, "__wrapped__"), arguments, options)
        if kind is not FunctionType:
            return self._inline(recorder.call(call_method_of, callee), [callee, *arguments], options)
        code = callee.value.__code__
        recorder.guard(plans.IS, self._member(callee, "__code__"), code)
        is_plain = not (code.co_flags & _NOT_PLAIN or code.co_cellvars) and len(code.co_code) <= _MAX_BYTECODE
        if not is_plain or self._frame.depth == _MAX_DEPTH or not is_in_reach(code.co_filename):
            raise Untraceable("a function that it calls is not small and plain")
        # Finding a source takes a while, and a function of small things is no use to a plan that has no op yet.
        if not recorder.large_ops and not any([self._is_large(value) for value in (*arguments, *options.values())]):  # noqa: C419
            raise Untraceable("a function that it calls gets no large array")
        source = find_source(code, callee.value.__globals__)
        if source is None:
            raise Untraceable("a function that it calls has no source")
        frame = _Frame(callee, local_names(source.tree), source, code.co_filename, self._frame.depth + 1)
        for name, value in self._parameters(callee, source.tree.args, arguments, options).items():
            frame.bindings[name] = _Binding(name, value)
        outer, self._frame = self._frame, frame
        try:
            result = self._block(source.tree.body)
        finally:
            self._frame = outer
        return recorder.constant(None) if result is None else result

    def _member(self, known: Known, name: str) -> Known:
        return self.recorder.call(getattr, known, self.recorder.constant(name))

    def _is_large(self, value: Any) -> bool:
        return self.recorder.is_array(value) and (type(value) is Lazy or value.value.size >= FOR_SIX_OPS)

    def _parameters(
        self, function: Known, declared: ast.arguments, arguments: list[Any], options: dict[str, Any]
    ) -> dict[str, Any]:
        recorder = self.recorder
        positional = [parameter.arg for parameter in (*declared.posonlyargs, *declared.args)]
        keywords = [parameter.arg for parameter in declared.kwonlyargs]
        named = {*positional[max(len(arguments), len(declared.posonlyargs)) :], *keywords}
        if len(arguments) > len(positional) or not named >= set(options) or any(name[:2] == "__" for name in named):
            raise Untraceable("the arguments do not fit")
        values = dict(zip(positional, arguments, strict=False)) | options
        for position, name in enumerate(positional + keywords):
            if name not in values:
                holder, key = (
                    ("__kwdefaults__", name) if name in keywords else ("__defaults__", position - len(positional))
                )
                values[name] = arithmetic.item(recorder, self._member(function, holder), recorder.constant(key))
        return values


class _StoreUntraceable(Untraceable):
    """The value can be traced, but Python must store it."""
