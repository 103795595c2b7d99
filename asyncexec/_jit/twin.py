"""Compiles a twin."""

from __future__ import annotations

import ast
import inspect
import time
from types import CodeType
from typing import Any

from .._base.errors import logger
from .budget import BUDGET
from .following import CallSite
from .loops.sites import LoopSite
from .registry import READS_STACKS, RUNNING, TWINS, Twin, remember
from .rewriter import twin_tree
from .samples import sample_own_thread
from .sites import Context
from .source import compile_quietly, descendants, find_source, future_flags
from .syntax import walk_scope

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE


def is_comprehension(code: CodeType) -> bool:
    return code.co_name in _COMPREHENSIONS


def twin_of(code: CodeType, namespace: dict[str, Any], wait: bool) -> Twin:
    """``namespace`` is the globals of a function with that code."""
    return TWINS[wait].get(id(code)) or remember(code, _build(code, namespace, wait))


def twin_within_budget(code: CodeType, namespace: dict[str, Any], wait: bool, is_last_chance: bool) -> Twin | None:
    """For a callee. None if it cannot be afforded yet."""
    if wait:
        return twin_of(code, namespace, wait)
    if not BUDGET.affords_twin(code, namespace, is_last_chance):
        return None
    began = time.thread_time()
    twin = twin_of(code, namespace, wait)
    BUDGET.spend(time.thread_time() - began)
    return twin


def _build(original: CodeType, namespace: dict[str, Any], wait: bool) -> Twin:
    twin = Twin(original, wait)
    source = None if original.co_flags & _ASYNC else find_source(original, namespace)
    if source is None:
        twin.gains, twin.reason = False, "its source is missing, or is not the code that runs"
        return twin
    BUDGET.note_twin(original)
    context = Context(source, original, namespace, wait, sample_own_thread)
    try:
        module = compile_quietly(twin_tree(context), future_flags(original))
        code = next(code for code in descendants(module) if code.co_name == ".twin")
    except (SyntaxError, RecursionError) as error:  # hooks nest blocks deeper, and Python has limits on that
        logger.debug("Could not rewrite %s", original.co_qualname, exc_info=True)
        twin.gains, twin.reason = False, f"it could not be rewritten: {error}"
        return twin
    if code.co_freevars != original.co_freevars:
        twin.gains, twin.reason = False, "its closure could not be kept"
        return twin
    nested = {_identity(code): code for code in descendants(original) if not is_comprehension(code)}
    twin.code = _finished(code, original, context.constants, nested, twin).replace(
        co_name=original.co_name, co_flags=original.co_flags
    )
    RUNNING[id(twin.code)] = twin
    twin.sites, twin.samples, twin.cleanup_lines = context.sites, context.samples, _cleanup_lines(source.tree)
    for site in twin.sites:
        if isinstance(site, CallSite):
            site.connect(twin.callees, twin_within_budget)
        if wait or not (READS_STACKS or isinstance(site, LoopSite)):  # a loop samples itself
            site.heat()
    return twin


def _identity(code: CodeType) -> object:
    return code.co_name, code.co_firstlineno, tuple(code.co_positions())


def _finished(
    code: CodeType, original: CodeType, constants: dict[str, object], nested: dict[object, CodeType], twin: Twin
) -> CodeType:
    """With the hooks' constants, the original's names, and the original's nested functions and classes."""

    def real(constant: Any) -> Any:
        if type(constant) is not CodeType:
            return constants.get(constant, constant) if type(constant) is str else constant
        if (same := nested.get(_identity(constant))) is not None:
            return same
        inner = _finished(constant, original, constants, nested, twin)
        RUNNING[id(inner)] = twin
        return inner

    return code.replace(
        co_consts=tuple(map(real, code.co_consts)),
        co_filename=original.co_filename,
        co_qualname=original.co_qualname + code.co_qualname.partition(".twin")[2],
    )


def _cleanup_lines(function: ast.FunctionDef) -> frozenset[int]:
    tries = [node for node in walk_scope(function.body) if isinstance(node, ast.Try | ast.TryStar)]
    parts: list[Any] = [part for node in tries for part in (*node.handlers, *node.finalbody)]
    return frozenset(line for part in parts for line in range(part.lineno, part.end_lineno + 1))
