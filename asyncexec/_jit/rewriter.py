"""Turns a function's tree into its twin's, by handing each part of it to its pass."""

from __future__ import annotations

import ast
import inspect
import itertools
from typing import Any

from .calls import hook_calls
from .cancellation import CHECKPOINT
from .loops.driver import hook_nest
from .sites import Context
from .statements import hook_statements
from .syntax import LOOPS, SCOPES, changed, clone, statements, walk_scope
from .walking import locate

_BLOCKS = ("body", "orelse", "finalbody")
_DECLARATIONS = (ast.Global, ast.Nonlocal)


class Rewriter:
    """A part of the tree may stand in the twin more than once, and then shares its sites."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._runs: dict[int, list[ast.stmt]] = {}  # by the id of the first statement
        self._others: dict[int, Any] = {}

    def function(self) -> ast.FunctionDef:
        tree = self.context.function
        # A declaration must come before every use of its names, so a second copy of it could not stay in place.
        declarations = [node for node in walk_scope(tree.body) if isinstance(node, _DECLARATIONS)]
        start = int(ast.get_docstring(tree, clean=False) is not None)
        body = [*tree.body[:start], *declarations, *self._in_order(), *self.block(tree.body[start:])]
        return changed(tree, body=body, decorator_list=[], returns=None, type_params=[])  # type: ignore[no-any-return]

    def _in_order(self) -> list[ast.stmt]:
        """Dead code that names the variables first, so that ``locals()`` gives them in the original's order."""
        spelled = {self.context.source.mangle(name): name for name in self.context.locals}
        names = [spelled[name] for name in self.context.code.co_varnames if name in spelled]
        return statements(f"if 0: {' = '.join(names)} = 0", self.context.function) if names else []

    def block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for simple, group in itertools.groupby(block, self.is_simple):
            if simple:
                result += self.run(list(group))
            else:
                result += [part for statement in group for part in self.compound(statement)]
        return result

    def is_simple(self, statement: ast.stmt) -> bool:
        return isinstance(statement, SCOPES) or not (hasattr(statement, "body") or isinstance(statement, ast.Match))

    def run(self, run: list[ast.stmt]) -> list[ast.stmt]:
        """Consecutive simple statements."""
        if id(run[0]) not in self._runs:
            hooked = hook_statements([self.plain(statement) for statement in run], self.context)
            self._runs[id(run[0])] = hook_calls(hooked, self.context)
        return self._runs[id(run[0])]

    def plain(self, statement: ast.stmt) -> ast.stmt:
        return ast.copy_location(ast.Pass(), statement) if isinstance(statement, _DECLARATIONS) else statement

    def expression(self, node: ast.expr) -> ast.expr:
        if id(node) not in self._others:
            self._others[id(node)] = hook_calls(node, self.context)
        return self._others[id(node)]  # type: ignore[no-any-return]

    def compound(self, statement: ast.stmt) -> list[ast.stmt]:
        if id(statement) not in self._others:
            is_loop = isinstance(statement, LOOPS)
            self._others[id(statement)] = hook_nest(statement, self) if is_loop else [self.in_python(statement)]
        return self._others[id(statement)]  # type: ignore[no-any-return]

    def in_python(self, node: Any) -> Any:
        """A compound statement, or a clause of one, with its parts rewritten and no site of its own."""
        fields: dict[str, Any] = {name: self.block(getattr(node, name)) for name in _BLOCKS if hasattr(node, name)}
        for name in ("handlers", "cases"):
            if hasattr(node, name):
                fields[name] = [self.in_python(clause) for clause in getattr(node, name)]
        for name in ("test", "iter", "subject"):
            if hasattr(node, name):
                fields[name] = self.expression(getattr(node, name))
        if isinstance(node, LOOPS):
            fields["body"] = [*self.checkpoint(node), *fields["body"]]
        return changed(node, **fields)

    def bare(self, node: Any) -> Any:
        """A statement, or a clause of one, with no sites. Its loops can still be cancelled."""
        if self.is_simple(node):
            return self.plain(node)
        blocks = [name for name in (*_BLOCKS, "handlers", "cases") if hasattr(node, name)]
        fields = {name: [self.bare(part) for part in getattr(node, name)] for name in blocks}
        if isinstance(node, LOOPS):
            fields["body"][:0] = self.checkpoint(node)
        return changed(node, **fields)

    def checkpoint(self, loop: ast.stmt) -> list[ast.stmt]:
        # A generator runs after the call that could have been counted has returned.
        is_generator = self.context.code.co_flags & inspect.CO_GENERATOR
        return statements(
            "C.check()" if is_generator else "if C.on: C.check()", loop, C=self.context.constant(CHECKPOINT)
        )


def twin_tree(context: Context) -> ast.Module:
    """A module with the twin in it, under the name ``.twin``, in scopes that give its names their old meaning."""
    function: Any = changed(Rewriter(context).function(), name=".twin")
    arguments = function.args = clone(function.args)
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if context.source.class_name:
        [owner] = statements("class C: BODY", function, BODY=[function])
        # Private names are mangled with this name less its underscores, and it hides no global.
        function = changed(owner, name="_" * 9 + context.source.class_name)
    [outer] = statements(f"def outer({', '.join(context.code.co_freevars)}): BODY", function, BODY=[function])
    return locate(ast.Module([changed(outer, name=".outer")], []))  # type: ignore[no-any-return]
