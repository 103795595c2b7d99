"""Finds a function's syntax tree. The text of a file can change, so a tree counts only if it gives the running code."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import operator
import re
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from .uninterrupted import call_uninterrupted

_FUTURE_FLAGS = functools.reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in ("annotations", "barry_as_FLUFL"))
)
# Python warned of a file's odd syntax when it first compiled it. Under this name it can be kept from doing so again.
_SCRATCH_NAME = "<asyncexec source>"
_SILENCE = ("ignore", None, Warning, re.compile(_SCRATCH_NAME), 0)


class Source(NamedTuple):
    """``tree`` is shared, so nobody may change it. A lambda has become a ``def`` that returns its body."""

    tree: ast.FunctionDef
    class_name: str  # of the innermost class around it, or empty
    lines: list[str]  # of the whole file

    def mangle(self, name: str) -> str:
        """What a private name stands for inside the class."""
        owner = self.class_name.lstrip("_")
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name


def compile_quietly(source: Any, flags: int) -> Any:
    # Not catch_warnings, which is not safe in threads, and makes "once" warnings come again.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    filters.insert(0, _SILENCE)
    try:
        return call_uninterrupted(compile, source, _SCRATCH_NAME, "exec", flags, True)
    finally:
        if _SILENCE in filters:  # another thread may have reset them
            filters.remove(_SILENCE)


def future_flags(code: CodeType) -> int:
    return code.co_flags & int(_FUTURE_FLAGS)


def descendants(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield constant
            yield from descendants(constant)


def text_length(code: CodeType, namespace: dict[str, Any]) -> int:
    """Of the file, which is what finding a source in it costs."""
    return sum(map(len, linecache.getlines(code.co_filename, namespace)))


def find_source(code: CodeType, namespace: dict[str, Any]) -> Source | None:
    """``namespace`` is the function's globals, which name the loader of a module that is no plain file."""
    for _ in range(2):
        lines = linecache.getlines(code.co_filename, namespace)
        try:
            found = _parsed("".join(lines), future_flags(code)).find(code) if lines else None
        except (SyntaxError, ValueError, RecursionError):
            found = None
        if found is not None:
            return Source(*found, lines)
        linecache.checkcache(code.co_filename)  # the module may have been edited and loaded again
    return None


class _File:
    def __init__(self, text: str, flags: int) -> None:
        self._flags = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._module: ast.Module = compile_quietly(text, self._flags | ast.PyCF_ONLY_AST)
        self._codes = set(descendants(compile_quietly(self._module, self._flags)))

    def find(self, code: CodeType) -> tuple[ast.FunctionDef, str] | None:
        line = code.co_firstlineno
        around = [node for node in self._module.body if _first_line(node) <= line <= (node.end_lineno or 0)]
        # A notebook compiles each statement of a cell alone, which can give other bytecode.
        if code not in self._codes and not any(code in self._compiled_alone(node) for node in around):
            return None
        found = [pair for node in around for pair in _functions_at(node, line, "") if _is_tree_of(pair[0], code)]
        if not found:
            return None
        node, class_name = found[-1]  # the innermost
        return (node if isinstance(node, ast.FunctionDef) else _as_def(node)), class_name

    def _compiled_alone(self, node: ast.stmt) -> set[CodeType]:
        return set(descendants(compile_quietly(ast.Module([node], []), self._flags)))


_parsed = functools.lru_cache(maxsize=16)(_File)


def _first_line(node: Any) -> int:
    return int(min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))))


def _functions_at(node: Any, line: int, class_name: str) -> Iterator[tuple[ast.FunctionDef | ast.Lambda, str]]:
    if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or 0):
        return
    if isinstance(node, ast.FunctionDef | ast.Lambda) and _first_line(node) == line:
        yield node, class_name
    for child in ast.iter_child_nodes(node):
        is_member = isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt)
        yield from _functions_at(child, line, node.name if is_member else class_name)


def _is_tree_of(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    # A line can have several lambdas, so look at where the instructions come from.
    body = node.body
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = all(start <= (span[0], span[2]) and (span[1], span[3]) <= end for span in spans)
    # The body of `lambda: lambda: x` spans the inner lambda, whose own body does not.
    return code.co_name == "<lambda>" and bool(spans) and inside


def _as_def(node: ast.Lambda) -> ast.FunctionDef:
    function: Any = compile_quietly("def f(): pass", ast.PyCF_ONLY_AST).body[0]
    function.args, function.body = node.args, [ast.copy_location(ast.Return(node.body), node.body)]
    return ast.copy_location(function, node)  # type: ignore[no-any-return]
