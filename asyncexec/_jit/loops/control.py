"""Compiles control flow: each point once for each set of live types, and each call of a Python function in place."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..reach import is_in_reach
from ..source import Source, find_source
from ..syntax import bound_names, inspects_frame, local_names, parameters, statements
from . import sequences
from .assignments import Assignments
from .expressions import WRITING_METHODS, Expressions
from .flow import Flow, index_name, names_read, walk_name
from .lowering import Fork, Lowering, Path
from .scopes import Scope
from .values import NONE, Object, Unsupported, Value, literal, whole

_MOST_VERSIONS = 8  # of one point
_MOST_DEPTH = 12  # of inlined calls
_RUN_SAVED = 8  # the offset in a ``Run``. The count of logged writes comes first.
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_VARARGS
_NOT_PLAIN |= inspect.CO_VARKEYWORDS


class Body:
    """The statements of one scope. Each subclass says what it means to get out of them."""

    def __init__(self, u: Lowering, scope: Scope, flow: Flow, live: dict[int, frozenset[str]]) -> None:
        self.u, self.scope, self.flow, self._live = u, scope, flow, live
        self._labels: dict[Any, str] = {}
        self._pending: list[tuple[int, Path]] = []
        self.versions: Counter[int] = Counter()
        self.logs = False  # whether what its own statements write may have to be taken back

    def get_out(self, point: int) -> None:
        """On the way to a point that is not one of its own."""
        raise NotImplementedError

    def give_back(self, node: ast.Return, e: Expressions) -> None:
        raise NotImplementedError

    def compile_point(self, point: int, label: str) -> list[tuple[Path, int]]:
        """Gives where each path that gets through it goes on."""
        self.u.start(label)
        return self.statement(point)

    def go_to(self, point: int) -> None:
        u = self.u
        if point not in self._live:
            return self.get_out(point)
        dead = {variable for name, variable in self.scope.variables.items() if name not in self._live[point]}
        types = {variable: kind for variable, kind in u.types.items() if variable not in dead}
        key = point, frozenset(types.items())
        if key not in self._labels:
            self._labels[key] = u.new_block()
            self._pending.append((point, Path(self._labels[key], types, None)))
        return u.jump(self._labels[key])

    def compile(self, start: int) -> None:
        self.go_to(start)
        while self._pending:
            point, path = self._pending.pop()
            self.u.resume(path)
            self.versions[point] += 1
            for onward, successor in self.compile_point(point, path.block):
                self.u.resume(onward)
                self.go_to(successor)

    def statement(self, point: int) -> list[tuple[Path, int]]:
        u, e = self.u, Expressions(self.u, self.scope, self._inline, self._gather)
        if self.versions[point] > _MOST_VERSIONS:
            u.reasons.append("its variables have too many combinations of types")
            return []
        u.charge(self.flow.weight([point]))
        if self.flow.turn.get(self.flow.nodes[point]) == point:
            u.poll(is_in_call=self.scope.depth > 0)

        def run() -> Any:
            u.is_logged = self.logs
            return self._run(point, e)

        return [onward for path in e.paths(run) for onward in path.value]

    def _run(self, point: int, e: Expressions) -> list[tuple[Path, int]]:
        u, node, successors = self.u, self.flow.nodes[point], self.flow.successors[point]
        is_turn = self.flow.turn.get(node) == point
        if isinstance(node, ast.If) or (isinstance(node, ast.While) and is_turn):
            branches = zip(u.split(e.condition(node.test)), successors, strict=True)
            return [(path, successor) for paths, successor in branches for path in paths]
        if isinstance(node, ast.For) and is_turn:
            return self._next_turn(node, point, e)
        if isinstance(node, ast.For) and point == self.flow.first[node]:
            walk = sequences.walk_over(u, e.iterable(node.iter))
            u.write(self.scope.local(walk_name(self.flow.turn[node])), walk)
            u.write(self.scope.local(index_name(self.flow.turn[node])), literal(0), is_tagged=False)
        elif isinstance(node, ast.Return):
            self.give_back(node, e)
            return []
        elif isinstance(node, ast.Break) and successors[0] not in self._live and self.scope.outer is None:
            return []  # Python does it
        else:
            self._simple(node, e)
        return [(u.here(None), successors[0])]

    def _simple(self, node: ast.stmt, e: Expressions) -> None:
        if isinstance(node, ast.Assign):
            Assignments(e).assign(node.targets, node.value)
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            if node.value is not None:
                Assignments(e).assign([node.target], node.value)
        elif isinstance(node, ast.AugAssign):
            Assignments(e).update(node)
        elif isinstance(node, ast.Expr):
            e.last_call = node.value
            e.value(node.value)
        elif isinstance(node, ast.Assert):
            if self.scope.is_prelude or not sys.flags.optimize:
                if (holds := e.condition(node.test)) == "false":
                    raise Unsupported("that use is not compiled" if self.scope.is_prelude else "its assertion fails")
                self.u.require(holds)
        elif not isinstance(
            node, ast.Pass | ast.Global | ast.Nonlocal | ast.Break | ast.Continue | ast.For | ast.While
        ):
            raise Unsupported(f"it is a `{type(node).__name__.lower()}` statement")

    def _next_turn(self, loop: ast.For, point: int, e: Expressions) -> list[tuple[Path, int]]:
        u, (body, exhausted) = self.u, self.flow.successors[point]
        if any(isinstance(node, ast.Subscript | ast.Attribute | ast.Starred) for node in ast.walk(loop.target)):
            raise Unsupported("its target is no plain name")
        counter = self.scope.local(index_name(point))
        walk, index = u.read(self.scope.local(walk_name(point))), u.read(counter).reg
        going, over = u.split(sequences.has_item(u, walk, index))

        def take() -> None:
            Assignments(e).bind([loop.target], e.once(loop, lambda: Fork(sequences.next_item(u, walk, index))))
            u.write(counter, whole(u.add(index, "1")), is_tagged=False)

        turns = []
        for path in going:
            u.resume(path)
            turns += e.paths(take)
        return [*((path, body) for path in turns), *((path, exhausted) for path in over)]

    # Calls.

    def _inline(self, function: Any, arguments: Sequence[Value], keywords: dict[str, Value]) -> Fork:
        """``function`` is an object of the entry's, or one of the prelude."""
        u, is_users = self.u, isinstance(function, Object)
        example = u.inputs.objects[function.index] if is_users else function
        code = u.inputs.step("code", function.index).item if is_users else function.__code__
        name = code.co_qualname
        if is_users and not is_in_reach(code.co_filename):
            raise Unsupported(f"it calls `{name}`, of an installed package")
        source = None if code.co_flags & _NOT_PLAIN else find_source(code, example.__globals__)
        if source is None or inspects_frame(source.tree.body):
            raise Unsupported(f"it calls `{name}`, which is no plain function or has no source")
        scope: Scope | None = self.scope
        while scope is not None:
            if scope.source.tree is source.tree or scope.depth >= _MOST_DEPTH:
                raise Unsupported(f"its calls of `{name}` nest")
            scope = scope.outer
        bound = self._bind(function, source.tree, arguments, keywords)
        # Even as a statement's last write, a loop of writes can leave half way.
        return self._call(source, function, bound, logs=is_users or name.startswith("put"))

    def _bind(
        self, function: Any, tree: ast.FunctionDef, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        names, first_named = parameters(tree), len(tree.args.posonlyargs)
        count = first_named + len(tree.args.args)
        if len(arguments) > count or not keywords.keys() <= set(names[max(len(arguments), first_named) :]):
            raise Unsupported(f"it calls `{tree.name}` wrongly")
        if any(name.startswith("__") for name in names):
            raise Unsupported("a parameter has a private name")
        bound = dict(zip(names, arguments, strict=False)) | keywords
        for position, name in enumerate(names):
            if name not in bound:
                if not isinstance(function, Object):
                    raise Unsupported("it lacks an argument")
                key = position - count if position < count else name
                bound[name] = self.u.input(self.u.inputs.step("default", function.index, key))
        return bound

    def _gather(self, node: ast.ListComp | ast.GeneratorExp) -> Fork:
        """A comprehension is a call of a function that appends to a list."""
        known = {name: self.scope.read(name) for name in sorted(names_read(node)) if self.scope.has_value(name)}
        tree = _as_function(node)
        if bound_names(tree.body) & names_read(node) or names_read(node) & self.scope.names - known.keys():
            raise Unsupported("a comprehension hides a name, or reads one that may have no value")
        logs = any(isinstance(part, ast.Attribute) and part.attr in WRITING_METHODS for part in ast.walk(node))
        return self._call(self.scope.source._replace(tree=tree), self.scope.function, known, logs)

    def _call(self, source: Source, function: Any, bound: dict[str, Value], logs: bool) -> Fork:
        u, analysis = self.u, _analyse(source.tree)
        scope = Scope(u, source, function, analysis.names.union(bound), self.scope)
        call, was_logged = InlinedCall(u, scope, analysis.flow, analysis.live), u.is_logged
        call.logs = logs
        for name, value in bound.items():
            if name in analysis.assigned:
                u.write(scope.local(name), value)
            else:
                scope.fixed[name] = value
        call.compile(1)
        u.is_logged = was_logged
        return Fork(call.results)


class InlinedCall(Body):
    """It has no exits of its own: it leaves before the caller's statement."""

    def __init__(self, u: Lowering, scope: Scope, flow: Flow, live: dict[int, frozenset[str]]) -> None:
        super().__init__(u, scope, flow, live)
        self.results: list[Path] = []

    def get_out(self, point: int) -> None:
        self._finish(NONE)

    def give_back(self, node: ast.Return, e: Expressions) -> None:
        self._finish(NONE if node.value is None else e.value(node.value))

    def _finish(self, value: Value) -> None:
        own = set(self.scope.variables.values())
        self.u.types = {variable: kind for variable, kind in self.u.types.items() if variable not in own}
        self.results.append(self.u.here(value))


class Outermost(Body):
    """The unit's own statements, before each of which it can leave."""

    def __init__(self, u: Lowering, scope: Scope, flow: Flow, live: dict[int, frozenset[str]]) -> None:
        super().__init__(u, scope, flow, live)
        self.reasons: dict[int, str] = {}  # for the points that have a path that is not compiled
        self.compiled: set[int] = set()  # those that have a path that is
        self.takes_turns = False  # whether any path gets from the start of a turn to the next

    def get_out(self, point: int) -> None:
        self._leave(point, self.u.load("i64", self.u.work))

    def give_back(self, node: ast.Return, e: Expressions) -> None:
        """Python does it."""

    def _leave(self, point: int, saved: str) -> None:
        self.u.store("i64", saved, self.u.offset("%run", _RUN_SAVED))
        self.u.end(f"ret i64 {point}")

    def compile_point(self, point: int, label: str) -> list[tuple[Path, int]]:
        u = self.u
        u.exit = u.new_block()
        u.has_logged = u.has_inner_polls = False
        u.reasons = []
        u.start(label)
        before, first = u.load("i64", u.work), u.new_block()
        u.start(first)
        onward = self.statement(point)
        self.takes_turns |= point == max(self._live) and any(successor < point for _, successor in onward)
        if u.reasons:
            self.reasons.setdefault(point, u.reasons[0])
        if onward:
            self.compiled.add(point)
        for path, _ in onward if u.has_logged else ():
            with u.inside(path.block):
                u.store("i64", "0", "%run")  # its writes stay
        with u.inside(label):
            u.jump(first if onward else u.exit)
        with u.inside(u.exit):
            # What a call has done before it leaves, Python does again.
            wasted = u.sub(u.load("i64", u.work), before) if u.has_inner_polls else "0"
            self._leave(point, u.sub(before, u.emit(f"lshr i64 {wasted}, 3")))
        return onward


class _Analysis(NamedTuple):
    flow: Flow
    live: dict[int, frozenset[str]]
    names: frozenset[str]
    assigned: set[str]


@functools.lru_cache(maxsize=256)
def _analyse(tree: ast.FunctionDef) -> _Analysis:
    flow = Flow(tree.body)
    live = flow.liveness(range(1, flow.end), returns=True)
    return _Analysis(flow, live, frozenset(local_names(tree)), bound_names(tree.body))


@functools.lru_cache(maxsize=256)
def _as_function(node: ast.ListComp | ast.GeneratorExp) -> ast.FunctionDef:
    body = statements("RESULT.append(ITEM)", node, RESULT=".result", ITEM=node.elt)
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = statements("if TEST: BODY", node, TEST=test, BODY=body)
        body = statements("for TARGET in ITEMS: BODY", node, TARGET=clause.target, ITEMS=clause.iter, BODY=body)
    text = "def comprehension():\n RESULT = []\n BODY\n return RESULT"
    return statements(text, node, RESULT=".result", BODY=body)[0]  # type: ignore[return-value]
