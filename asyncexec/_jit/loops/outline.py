"""What the twin and the compiler agree on about one loop."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..sites import Context, Site
from ..syntax import bound_names, walk_scope
from .flow import Flow, Loop


class Outline:
    """Holds neither the function nor its code, which could then never be freed."""

    def __init__(self, loop: Loop, flow: Flow, context: Context) -> None:
        self.loop, self.flow, self.source = loop, flow, context.source
        self.points = flow.body_of(loop)
        self.live = flow.liveness(self.points, returns=False)
        parts = [part for point in self.points for part in flow.evaluated(point)]
        names = {node.id for node in walk_scope(parts) if isinstance(node, ast.Name)}
        cells, free = set(context.code.co_cellvars), set(context.code.co_freevars)
        # Other code can see a cell, so it is treated as an attribute is.
        self.cells = sorted(
            name for name in names if self.source.mangle(name) in (cells if name in context.locals else free)
        )
        self.locals = frozenset(context.locals.difference(self.cells))
        self.inputs = sorted(self.live[self.points[0]] & self.locals)
        self.outputs = sorted(bound_names(parts) & self.locals)
        self.inner_loops = [
            inner for inner in flow.turn if isinstance(inner, ast.For) and flow.first[inner] in self.points
        ]
        self.calls = sum(isinstance(node, ast.Call) for node in walk_scope(parts))
        self.weight = flow.weight(self.points)
        self._sites = context.sites
        self._samples = Counter[int]() if context.wait else context.samples

    def sites(self) -> list[Site]:
        """Its own, and those inside it."""
        first, last = self.loop.lineno, self.loop.end_lineno or 0
        return [site for site in self._sites if first <= site.first_line <= last]

    def share_of_time(self, points: Iterable[int]) -> float:
        """Of the loop's samples, the part that fell on these points."""

        def count(nodes: Iterable[Any]) -> int:
            lines = {line for node in nodes for line in range(node.lineno, node.end_lineno + 1)}
            return sum(self._samples[line] for line in lines)

        parts = [part for point in points for part in self.flow.evaluated(point) or [self.flow.nodes[point]]]
        return count(parts) / max(count([self.loop]), 1)

    def quote(self, point: int) -> str:
        """The line of a point's statement, for ``explain()``."""
        line = self.flow.nodes[point].lineno
        return f"line {line}, `{self.source.lines[line - 1].strip()}`"
