"""Writes the twin's copy of a nest of loops, which enters native code and can go on from wherever that leaves.

Python has no jump, so a hidden variable holds the point to go on from, and each statement is skipped while that lies
further on. It is 0 otherwise. An innermost loop also keeps a copy with no such tests, for when native code is no use,
and the whole nest keeps a bare one, for when none of its sites is.
"""

from __future__ import annotations

import ast
import builtins
import itertools
from typing import Any, Protocol

from ..sites import Context
from ..syntax import LOOPS, changed, expression, inspects_frame, statements, walk_scope
from . import native
from .flow import Flow, Loop
from .outline import Outline
from .sites import LoopSite

# With the one keyword that each takes.
_WALKS = {"enumerate": "start", "zip": "strict", "reversed": None, "product": "repeat", "ndindex": None}
_FOR = """
if not AT: CURSOR = N.open_cursor(OPENED); SPARE = 0
for ITEM in CURSOR: BODY
else: ELSE
CURSOR = ITEM = 0
"""


class Rewriter(Protocol):
    context: Context

    def is_simple(self, statement: ast.stmt) -> bool: ...
    def run(self, run: list[ast.stmt]) -> list[ast.stmt]: ...
    def plain(self, statement: ast.stmt) -> ast.stmt: ...
    def expression(self, node: ast.expr) -> ast.expr: ...
    def compound(self, statement: ast.stmt) -> list[ast.stmt]: ...
    def in_python(self, node: Any) -> Any: ...
    def bare(self, node: Any) -> Any: ...
    def checkpoint(self, loop: ast.stmt) -> list[ast.stmt]: ...


def hook_nest(loop: Any, rewriter: Rewriter) -> list[ast.stmt]:
    if not native.IS_COMPILED or inspects_frame([loop]):  # which would see the hidden variables
        return [rewriter.in_python(loop)]
    return _Driver(loop, rewriter).nest()


class _Driver:
    def __init__(self, root: Loop, rewriter: Rewriter) -> None:
        self._root, self._rewriter, self._context = root, rewriter, rewriter.context
        self._flow = Flow([root])
        self._names = {role: self._context.hidden() for role in ("AT", "ITEM", "SPARE")}
        self._cursors = {loop: self._context.hidden() for loop in self._flow.turn if isinstance(loop, ast.For)}
        self._gate: Any = None  # of the loop whose body is being written

    def _write(self, text: str, at: Any, **parts: Any) -> list[ast.stmt]:
        return statements(text, at, **self._names, **parts)

    def nest(self) -> list[ast.stmt]:
        hidden = {f"H{at}": name for at, name in enumerate([*self._names.values(), *self._cursors.values()])}
        site, driven = self._loop(self._root)
        text = f"{' = '.join(hidden)} = 0\ntry: DRIVEN\nfinally: del {', '.join(hidden)}"
        hooked = self._or_untouched(self._root, site, self._write(text, self._root, DRIVEN=driven, **hidden), "K.rests")
        return self._write(
            "if K.is_bare: A\nelse: B", self._root, K=site, A=[self._rewriter.bare(self._root)], B=hooked
        )

    def _or_untouched(self, loop: Loop, site: ast.expr, driven: list[ast.stmt], test: str) -> list[ast.stmt]:
        # For every loop of a nest, the copies would double at each level.
        if any(isinstance(node, LOOPS) for node in walk_scope([*loop.body, *loop.orelse])):
            return driven
        untouched = [self._rewriter.in_python(loop)]
        return self._write(f"if {test}: A\nelse: B", loop, K=site, A=untouched, B=driven)

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for is_simple, group in itertools.groupby(block, self._rewriter.is_simple):
            if is_simple:
                result += self._run(list(group))
            else:
                result += [part for node in group for part in self._guarded(node, self._compound(node))]
        return result

    def _guarded(self, node: ast.stmt, body: list[ast.stmt]) -> list[ast.stmt]:
        first, last = self._flow.first[node], self._flow.last[node]
        test = "not AT or AT == FIRST and not (AT := 0)" + " or AT <= LAST" * (last > first)
        return self._write(f"if {test}: BODY", node, FIRST=first, LAST=last, BODY=body)

    def _run(self, run: list[ast.stmt]) -> list[ast.stmt]:
        [whole] = self._guarded(run[0], self._rewriter.run(run))
        rest = [part for node in run[1:] for part in self._guarded(node, [self._rewriter.plain(node)])]
        return [changed(whole, orelse=rest)]

    def _compound(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, LOOPS):
            site, driven = self._loop(node)
            return self._or_untouched(node, site, driven, "K.rests and not AT")
        if not isinstance(node, ast.If):
            return self._rewriter.compound(node)
        test = self._resumed_test(node, self._flow.last[node.body[-1]])
        return [changed(node, test=test, body=self._block(node.body), orelse=self._block(node.orelse))]

    def _resumed_test(self, node: ast.If | ast.While, last: int) -> ast.expr:
        test = self._rewriter.expression(node.test)
        return expression("AT <= LAST if AT else TEST", node, **self._names, LAST=last, TEST=test)

    def _loop(self, loop: Loop) -> tuple[ast.expr, list[ast.stmt]]:
        """Gives its site too."""
        outline = Outline(loop, self._flow, self._context)
        loop_site = LoopSite(outline, self._context.sample_own_thread)
        site, turn = self._context.site(loop_site), self._flow.turn[loop]
        start = [*self._rewriter.checkpoint(loop), *self._entry(outline, site, self._context.constant(loop_site.gate))]
        if isinstance(loop, ast.For):
            start = [*self._write("T = ITEM", loop, T=loop.target), *start]
        loop_site.gate.outer, self._gate = self._gate, loop_site.gate
        body = [
            *self._write("if not AT: START", loop, START=start),
            *self._block(loop.body),
            *self._write("if AT and AT == TURN: AT = 0", loop, TURN=turn),
        ]
        self._gate = loop_site.gate.outer
        orelse = [*self._write("if AT == OVER: AT = 0", loop, OVER=turn + 1), *self._block(loop.orelse)]
        if isinstance(loop, ast.While):
            return site, [changed(loop, test=self._resumed_test(loop, turn), body=body, orelse=orelse)]
        opened = self._opened(self._rewriter.expression(loop.iter))
        parts = {"CURSOR": self._cursors[loop], "N": self._context.constant(native), "OPENED": opened}
        return site, self._write(_FOR, loop, BODY=body, ELSE=orelse, **parts)

    def _opened(self, node: ast.expr) -> ast.expr:
        """A call of one of ``_WALKS`` gives a cursor if it can, and else is made as written."""
        if not isinstance(node, ast.Call):
            return node
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if name not in _WALKS:
            return node
        keywords = [keyword.arg for keyword in node.keywords]
        starred = [argument.value for argument in node.args if isinstance(argument, ast.Starred)]
        if starred and (len(node.args) > 1 or keywords):
            return node
        if keywords and (None in keywords or keywords != [_WALKS[name]]):
            return node
        values = [node.func, *(starred or map(self._opened, node.args)), *(keyword.value for keyword in node.keywords)]
        parts: dict[str, Any] = {f"V{at}": value for at, value in enumerate(values)}
        arguments = [f"SPARE[{at}]" for at in range(1, len(values))]
        how = "*" if starred else keywords[0] if keywords else None
        if how:
            arguments[-1] = f"{how}{'=' if keywords else ''}{arguments[-1]}"
        text = f"N.open_call(SPARE := [{', '.join(parts)}], {how!r}) or SPARE[0]({', '.join(arguments)})"
        return expression(text, node, **self._names, N=self._context.constant(native), **parts)

    def _entry(self, outline: Outline, site: ast.expr, gate: ast.expr) -> list[ast.stmt]:
        """``Gate.enter`` says what it takes and gives."""
        cursor = [self._cursors[outline.loop]] if isinstance(outline.loop, ast.For) else []
        inputs = {f"I{at}": name for at, name in enumerate([*cursor, *outline.inputs])}
        cells = {f"C{at}": name for at, name in enumerate(outline.cells)}
        results = [*outline.outputs, *(self._cursors[loop] for loop in outline.inner_loops)]
        outputs = {f"O{at}": name for at, name in enumerate(results)}
        lines = [
            "if K.on:",
            f"    try: SPARE = (lambda: ({''.join(f'{name}, ' for name in cells)}), {', '.join(inputs)})",
            "    except N.NameError: SPARE = None",
            "    if SPARE := GATE.enter(SPARE):",
            "        AT = SPARE[0]",
            *(f"        if SPARE[{at}] is not SPARE[1]: {name} = SPARE[{at}]" for at, name in enumerate(outputs, 3)),
            "        if SPARE[2]: raise SPARE[2].pop()",
            "        SPARE = 0",
            "else: GATE.count()",
        ]
        parts = {"K": site, "GATE": gate, "N": self._context.constant(builtins)}
        return self._write("\n".join(lines), outline.loop, **parts, **inputs, **cells, **outputs)
