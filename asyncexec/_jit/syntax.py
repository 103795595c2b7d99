"""Questions about syntax trees, and templates for new ones."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable
from typing import Any

from .uninterrupted import call_uninterrupted
from .walking import changed as changed
from .walking import filled, walk

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While)
# A call of one of these can see a frame's variables.
_INSPECTORS = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint"})


def walk_scope(nodes: Iterable[ast.AST]) -> list[Any]:
    """Like ``ast.walk``, but it does not enter functions and classes."""
    return walk(nodes, SCOPES)


def parameters(function: ast.FunctionDef) -> list[str]:
    given = function.args
    every = (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg)
    return [parameter.arg for parameter in every if parameter is not None]


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these statements bind or delete in their own scope."""
    names: set[str] = set()
    private: set[int] = set()  # a comprehension's targets, which it walks past before they come up
    for node in walk_scope(nodes):
        if isinstance(node, ast.comprehension):
            private.update(map(id, ast.walk(node.target)))
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and id(node) not in private:
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            names.add(name if isinstance(name, str) else name.id)
    return names


def local_names(function: ast.FunctionDef) -> set[str]:
    declarations = [node for node in walk_scope(function.body) if isinstance(node, ast.Global | ast.Nonlocal)]
    return {*parameters(function), *bound_names(function.body)}.difference(*(node.names for node in declarations))


def inspects_frame(nodes: Iterable[ast.AST]) -> bool:
    return any(
        isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _INSPECTORS
        for node in walk_scope(nodes)
    )


def clone(node: Any) -> Any:
    """Many times faster than ``copy.deepcopy``."""
    if type(node) is list:
        return [clone(item) for item in node]
    if not isinstance(node, ast.AST) or not node._fields:
        return node
    twin: Any = ast.AST.__new__(type(node))
    vars(twin).update({name: clone(value) for name, value in vars(node).items()})
    return twin


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> list[ast.stmt]:
    return call_uninterrupted(compile, text, "<template>", "exec", ast.PyCF_ONLY_AST).body  # type: ignore[no-any-return]


def statements(text: str, at: Any, **parts: Any) -> list[ast.stmt]:
    """Parse ``text``, and put it on the first line of the node ``at``.

    A name in ``parts`` is replaced: by another name for a str, a constant for an int, and else by the expression or the
    list of statements that is given, which is not copied.
    """
    position = {"lineno": at.lineno, "end_lineno": at.lineno, "col_offset": at.col_offset}
    position["end_col_offset"] = at.end_col_offset if at.end_lineno == at.lineno else at.col_offset
    return filled(_parsed(text), parts, position)  # type: ignore[no-any-return]


def expression(text: str, at: Any, **parts: Any) -> ast.expr:
    return statements(text, at, **parts)[0].value  # type: ignore[attr-defined, no-any-return]
