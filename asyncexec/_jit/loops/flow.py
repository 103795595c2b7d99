"""Numbers statements in the order of the source, and says which follows which and what is live there."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from ..syntax import COMPREHENSIONS, LOOPS, bound_names, walk_scope

Loop = ast.For | ast.While
# Native code never runs these, so it reads nothing for them.
_OPAQUE = (ast.Try, ast.TryStar, ast.With, ast.Match, ast.Raise, ast.FunctionDef, ast.ClassDef, ast.Delete)


def walk_name(turn: int) -> str:
    """The variable that holds what a ``for`` loop goes through."""
    return f".walk{turn}"


def index_name(turn: int) -> str:
    """The variable that counts the items that a ``for`` loop has taken."""
    return f".index{turn}"


def names_read(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    names = set[str]().union(*map(names_read, ast.iter_child_nodes(node)))
    if isinstance(node, COMPREHENSIONS):
        names -= bound_names(clause.target for clause in node.generators)
        names |= names_read(node.generators[0].iter)
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    return names


class Flow:
    """Each statement is a *point*, from 1. A loop has two more after its body: its *turn*, and then its exhaustion.

    The turn is where it takes the next item or tests its condition. ``end`` is the point after all statements.
    """

    def __init__(self, block: list[ast.stmt]) -> None:
        self.nodes: dict[int, ast.stmt] = {}
        self.first: dict[ast.stmt, int] = {}
        self.last: dict[ast.stmt, int] = {}  # the highest point inside a statement
        self.turn: dict[ast.stmt, int] = {}
        self.successors: dict[int, tuple[int, ...]] = {}  # for a test, the point if it is true comes first
        self._number(block)
        self.end = len(self.nodes) + 1
        self._link(block, self.end, self.end, self.end)

    def _add(self, node: ast.stmt) -> int:
        self.nodes[len(self.nodes) + 1] = node
        return len(self.nodes)

    def _number(self, block: list[ast.stmt]) -> None:
        for node in block:
            self.first[node] = self._add(node)
            if isinstance(node, (ast.If, *LOOPS)):
                self._number(node.body)
                if isinstance(node, LOOPS):
                    self.turn[node] = self._add(node)
                    self._add(node)
                self._number(node.orelse)
            self.last[node] = len(self.nodes)

    def _link(self, block: list[ast.stmt], after: int, on_break: int, on_continue: int) -> int:
        """Gives the block's first point."""
        for node in reversed(block):
            point = self.first[node]
            if isinstance(node, ast.If):
                branches = (node.body, node.orelse)
                self.successors[point] = tuple(self._link(part, after, on_break, on_continue) for part in branches)
            elif isinstance(node, LOOPS):
                turn = self.turn[node]
                self.successors[point] = (turn,)
                self.successors[turn] = (self._link(node.body, turn, after, turn), turn + 1)
                self.successors[turn + 1] = (self._link(node.orelse, after, on_break, on_continue),)
            elif isinstance(node, (ast.Return, *_OPAQUE)):
                self.successors[point] = ()
            else:
                jumps = {ast.Break: on_break, ast.Continue: on_continue}
                self.successors[point] = (jumps.get(type(node), after),)
            after = point
        return after

    def body_of(self, loop: Loop) -> range:
        """Its points from the first statement to the turn."""
        return range(self.first[loop] + 1, self.turn[loop] + 1)

    def evaluated(self, point: int) -> list[ast.AST]:
        """The parts of its statement that run at this point."""
        node = self.nodes[point]
        if isinstance(node, ast.For):
            return [node.iter] if point == self.first[node] else [node.target] if point == self.turn[node] else []
        if isinstance(node, ast.While):
            return [node.test] if point == self.turn[node] else []
        return [node.test] if isinstance(node, ast.If | ast.Assert) else [] if isinstance(node, _OPAQUE) else [node]

    def weight(self, points: Iterable[int]) -> int:
        """How many operations Python does for them, roughly. Half of those that it may skip are counted."""
        nodes = [node for point in points for node in walk_scope(self.evaluated(point)) if isinstance(node, ast.expr)]
        skipped = {node for test in nodes if isinstance(test, ast.BoolOp) for node in walk_scope(test.values[1:])}
        return len(nodes) - len(skipped.intersection(nodes)) // 2

    def liveness(self, points: range, returns: bool) -> dict[int, frozenset[str]]:
        """For each of these points, the names that can be read before they are assigned, without going outside them."""
        reads: dict[int, frozenset[str]] = {}
        writes: dict[int, set[str]] = {}
        for point in points:
            node, parts = self.nodes[point], self.evaluated(point)
            if isinstance(node, ast.Return) and not returns:
                parts = []
            reads[point], writes[point] = frozenset().union(*map(names_read, parts)), bound_names(parts)
            if isinstance(node, ast.AnnAssign) and node.value is None:
                writes[point] = set()
            elif isinstance(node, ast.For):
                state = {walk_name(self.turn[node]), index_name(self.turn[node])}
                if point == self.first[node]:
                    writes[point] |= state
                elif point == self.turn[node]:
                    reads[point] |= state
        live, has_changed = dict(reads), True
        while has_changed:
            has_changed = False
            for point in reversed(points):
                names = reads[point]
                for position, successor in enumerate(self.successors[point]):
                    # A loop that is exhausted does not assign its target.
                    names |= live.get(successor, frozenset()) - (set() if position else writes[point])
                has_changed |= names != live[point]
                live[point] = names
        return live
