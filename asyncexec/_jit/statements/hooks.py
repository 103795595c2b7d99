"""Puts a hook before each piece that may start a fused stretch of statements. A run of statements becomes::

    if SITE.on:
        stack, outcomes = [lambda: CELLS], []
        if outcomes or HOOK.on and HOOK.run(outcomes, stack, VARIABLES):
            x = outcomes.pop()
        else:
            x = EXPRESSION
        ...
        del stack, outcomes
    else:
        THE ORIGINAL STATEMENTS

A hook that succeeds has computed its own piece and some that follow, and has left an outcome for each. The lambda is
never called: it brings the function's globals and closure, without loading a variable that may be unbound.
"""

from __future__ import annotations

import ast
import itertools
import weakref
from typing import Any

from ..sites import Context
from ..syntax import COMPREHENSIONS, SCOPES, changed, inspects_frame, statements
from ..walking import walk
from .plans import Hook
from .site import StatementSite
from .splitting import PUSH, Piece, Splitter, counters_of
from .tracing import Window
from .variables import Names, Variables

_MAX_PIECES = 64  # that one hook may cover
# Each of these suspends the frame, binds a variable in passing, or has code of its own.
_LEFT_ALONE = (*SCOPES, *COMPREHENSIONS, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
_LOAD = ast.Load()


class _Function:
    """What the runs of one function share."""

    def __init__(self, context: Context) -> None:
        self.variables = Variables(context)
        self.counters = counters_of(context.function)
        self.stack, self.outcomes, self.scratch = (context.hidden() for _ in range(3))


_functions: weakref.WeakKeyDictionary[Context, _Function] = weakref.WeakKeyDictionary()


def hook_statements(run: list[ast.stmt], context: Context) -> list[ast.stmt]:
    """Consecutive simple statements of the function's own tree, with hooks wherever they may be on large arrays."""
    if Hook is None:
        return run
    function = _functions.get(context) or _functions.setdefault(context, _Function(context))
    result: list[ast.stmt] = []
    for may_split, group in itertools.groupby(run, lambda statement: _may_split(statement, function.variables)):
        part = list(group)
        result += _hooked(part, context, function) if may_split else part
    return result


def _may_split(statement: ast.stmt, variables: Variables) -> bool:
    if id(statement) not in variables.bound_before or isinstance(statement, ast.Break | ast.Continue | ast.Raise):
        return False
    kinds = set(map(type, walk([statement])))
    return kinds.isdisjoint(_LEFT_ALONE) and not (ast.Call in kinds and inspects_frame([statement]))


def _hooked(run: list[ast.stmt], context: Context, function: _Function) -> list[ast.stmt]:
    variables = function.variables
    pieces = Splitter(context, variables, function.counters, function.stack, function.scratch).split(run)
    if not any(piece.has_work for piece in pieces):
        return run
    site = StatementSite(run)
    locals_ = variables.locals | {function.scratch}
    body: list[ast.stmt] = []
    covered_to = 0
    for position, piece in enumerate(pieces):
        tests: list[ast.expr] = [ast.Name(function.outcomes, _LOAD)] if position < covered_to else []
        if piece.has_work:
            end = _end_of_window(pieces, position, locals_)
            names = _read_first(pieces[position:end])
            hook = site.add_hook(Window(pieces[position:end], names, locals_, context.source, context.code.co_filename))
            tests.append(_call_of(context.constant(hook), [function.outcomes, function.stack, *names]))
            covered_to = max(covered_to, end)
        body.append(_choice(piece, tests, function))
    cells = [
        name
        for name in sorted(set().union(*(piece.reads for piece in pieces)))
        if context.source.mangle(name) in variables.cells
    ]
    template = "if K.on:\n S = [lambda: CELLS]\n O = []\n"
    if variables.handles_errors:  # the frame outlives an error
        template += " try: BODY\n finally:\n  T = None\n  del S, O, T\nelse: RUN"
    else:
        template += " BODY\n del S, O\nelse: RUN"
    loads = ast.Tuple([ast.Name(name, _LOAD) for name in cells], _LOAD)
    names_ = {"S": function.stack, "O": function.outcomes, "T": function.scratch}
    return statements(template, run[0], K=context.site(site), CELLS=loads, BODY=body, RUN=run, **names_)


def _end_of_window(pieces: list[Piece], start: int, locals_: Names) -> int:
    """A store to anything but local variables is the last thing that a hook covers, since later pieces may see it."""
    end = start
    for position in range(start, min(start + _MAX_PIECES, len(pieces))):
        piece = pieces[position]
        if not piece.is_traceable:
            break
        if piece.has_work:
            end = position + 1
        node = piece.statement
        targets = getattr(node, "targets", None) or [getattr(node, "target", node)]
        if not all(_is_local(target, locals_) for target in targets):
            break
    return end


def _is_local(target: ast.AST, locals_: Names) -> bool:
    if isinstance(target, ast.Tuple | ast.List):
        return all(_is_local(part, locals_) for part in target.elts)
    if isinstance(target, ast.Subscript):  # a mask may turn the store into an op on a local value
        return _is_local(target.value, locals_) and not isinstance(target.slice, ast.Slice | ast.Tuple | ast.Constant)
    return target is PUSH or (isinstance(target, ast.Name) and target.id in locals_)


def _read_first(pieces: list[Piece]) -> list[str]:
    """The variables that the pieces read before they assign them."""
    names: set[str] = set()
    for piece in reversed(pieces):
        names = (names - piece.assigns) | piece.reads
    return sorted(names & pieces[0].bound)


def _pushes(piece: Piece) -> bool:
    return type(piece.statement) is ast.Assign and piece.statement.targets[0] is PUSH


def _method_call(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(owner, name, _LOAD), list(arguments), [])


def _call_of(hook: ast.expr, names: list[str]) -> ast.expr:
    run = _method_call(hook, "run", *(ast.Name(name, _LOAD) for name in names))
    return ast.BoolOp(ast.And(), [ast.Attribute(hook, "on", _LOAD), run])


def _choice(piece: Piece, tests: list[ast.expr], function: _Function) -> ast.stmt:
    node: Any = piece.statement
    outcome = _method_call(ast.Name(function.outcomes, _LOAD), "pop")
    covered: ast.stmt
    if _pushes(piece):  # the hook has seen to the stack
        covered = ast.Expr(outcome)
        node = ast.copy_location(ast.Expr(_method_call(ast.Name(function.stack, _LOAD), "append", node.value)), node)
    elif type(node) in (ast.Return, ast.Expr):
        covered = type(node)(outcome)
    elif tests:
        targets = node.targets if type(node) is ast.Assign else [node.target]
        covered = ast.Assign(targets, outcome)
        if [type(target) for target in targets] == [ast.Subscript]:  # it first says whether the store is still to do
            covered = ast.If(changed(outcome), [covered], [])
    if not tests:
        return node  # type: ignore[no-any-return]
    return ast.copy_location(
        ast.If(tests[0] if len(tests) == 1 else ast.BoolOp(ast.Or(), tests), [covered], [node]), node
    )
