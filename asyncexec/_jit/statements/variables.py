"""Which of a function's variables are certainly bound before each statement, and which may be read after it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any

from ..sites import Context
from ..syntax import LOOPS, SCOPES, bound_names, parameters
from ..walking import walk

# A function that names one of these may read any variable of its frame.
_INSPECTORS = frozenset({
    "locals", "vars", "dir", "eval", "exec", "evaluate", "query", "_getframe", "currentframe", "breakpoint",
    "set_trace", "interact", "embed",
})  # fmt: skip
_GUARDS = (ast.Try, ast.TryStar, ast.With)

Names = frozenset[str]


def read_names(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str] = set()
    for node in walk(nodes):
        if type(node) is ast.Name and type(node.ctx) is ast.Load:
            names.add(node.id)
        elif type(node) is ast.AugAssign and type(node.target) is ast.Name:
            names.add(node.target.id)
    return names


def assigned_names(statement: ast.AST) -> set[str]:
    """Those that a simple statement binds whenever it ends normally."""
    if isinstance(statement, ast.Assign):
        return set().union(*map(assigned_names, statement.targets))
    if isinstance(statement, ast.Tuple | ast.List):
        return set().union(*map(assigned_names, statement.elts))
    if isinstance(statement, ast.AnnAssign | ast.AugAssign) and statement.value is not None:
        return assigned_names(statement.target)
    if isinstance(statement, (*SCOPES, ast.Import, ast.ImportFrom)):
        return bound_names([statement])
    return {statement.id} if isinstance(statement, ast.Name) else set()


class Variables:
    """``bound_before``, ``live_after`` and ``live_on_error`` go by the id of a simple statement."""

    def __init__(self, context: Context) -> None:
        function, code = context.function, context.code
        self.cells = frozenset((*code.co_cellvars, *code.co_freevars))
        self.locals = frozenset(name for name in context.locals if context.source.mangle(name) not in self.cells)
        self.bound_before: dict[int, Names] = {}
        self.live_after: dict[int, Names] = {}
        self.live_on_error: dict[int, Names] = {}
        self._reads: dict[int, set[str]] = {}
        self._deleted: set[str] = set()
        self.handles_errors = False
        seen_from_outside = self._survey(function)
        self._bind(function.body, frozenset(parameters(function)))
        self._live(function.body, frozenset(), seen_from_outside, (frozenset(), frozenset()))

    def _survey(self, function: ast.FunctionDef) -> Names:
        """Gives the names that other code may look up in the frame, as pandas does for ``query("a > @limit")``."""
        words: set[str] = set()
        docstring = function.body[0].value if type(function.body[0]) is ast.Expr else None
        for node in walk([function]):
            if type(node) in _GUARDS:
                self.handles_errors = True
            elif type(node) is ast.Name and type(node.ctx) is ast.Del:
                self._deleted.add(node.id)
            elif type(node) is ast.ExceptHandler and node.name:
                self._deleted.add(node.name)
            elif type(node) is ast.Constant and type(node.value) is str and node is not docstring:
                words.update(re.findall(r"\w+", node.value))
            elif getattr(node, "id", None) in _INSPECTORS or getattr(node, "attr", None) in _INSPECTORS:
                words.update(self.locals)
        return self.locals & words

    def _bind(self, block: list[Any], bound: Names) -> Names:
        for node in block:
            if isinstance(node, ast.If):
                ends = [(self._bind(part, bound), part) for part in (node.body, node.orelse)]
                reached = [names for names, part in ends if not (part and _jumps(part[-1]))]
                bound = frozenset.intersection(*reached) if reached else bound
            elif isinstance(node, (*LOOPS, *_GUARDS, ast.Match)):
                targets = [item.optional_vars for item in getattr(node, "items", ())] + [getattr(node, "target", None)]
                inside = bound.union(*(assigned_names(target) for target in targets if target is not None))
                self._bind(getattr(node, "body", []), inside)
                for part in _other_blocks(node):
                    self._bind(part, bound)
            else:
                self.bound_before[id(node)] = (bound & self.locals) - self._deleted
                bound = bound | assigned_names(node)
        return bound

    def _read(self, node: ast.AST) -> set[str]:
        if id(node) not in self._reads:
            self._reads[id(node)] = read_names([node])
        return self._reads[id(node)]

    def _live(self, block: list[Any], live: Names, on_error: Names, jumps: tuple[Names, Names]) -> Names:
        """What is live before the block. ``jumps`` has what is live after a ``break``, and after a ``continue``."""
        for node in reversed(block):
            if isinstance(node, ast.If):
                branches = [self._live(part, live, on_error, jumps) for part in (node.body, node.orelse)]
                live = frozenset(self._read(node.test)).union(*branches)
            elif isinstance(node, LOOPS):
                header = self._live(node.orelse, live, on_error, jumps)
                parts = [node.test] if isinstance(node, ast.While) else [node.iter, node.target]
                header = header.union(*map(self._read, parts))
                # A turn adds what it reads before it assigns, so the second pass changes nothing more.
                header |= self._live(node.body, header, on_error, (live, header))
                self._live(node.body, header, on_error, (live, header))
                live = header
            elif isinstance(node, (*_GUARDS, ast.Match)):
                # Any of its blocks may follow any other, and an error may be swallowed.
                others = _other_blocks(node)
                later = live.union(*jumps, *(self._read(each) for part in others for each in part))
                later = later.union(*map(self._read, [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]))
                for part in (getattr(node, "body", []), *others):
                    self._live(part, later, on_error | later, jumps)
                live = later | self._read(node)
            else:
                if isinstance(node, ast.Break | ast.Continue):
                    live = jumps[isinstance(node, ast.Continue)]
                elif isinstance(node, ast.Return | ast.Raise):
                    live = frozenset()
                self.live_after[id(node)], self.live_on_error[id(node)] = live, on_error
                live = (live - assigned_names(node)) | self._read(node)
        return live


def _jumps(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Return | ast.Raise | ast.Break | ast.Continue)


def _other_blocks(node: Any) -> list[list[ast.stmt]]:
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    return [clause.body for clause in clauses] + [getattr(node, name, []) for name in ("orelse", "finalbody")]
