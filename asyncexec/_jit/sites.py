"""A site is a place in a twin where it may do something faster than the original."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from .source import Source
from .syntax import local_names


class Site:
    """The twin tests ``on``, and runs the original code while that is false. All threads share a site."""

    __slots__ = ("__weakref__", "first_line", "fuses_much", "last_line", "on", "wait")

    def __init__(self, nodes: Sequence[ast.stmt | ast.expr]) -> None:
        self.first_line = nodes[0].lineno
        self.last_line = nodes[-1].end_lineno or nodes[-1].lineno
        self.on = False
        self.fuses_much = False  # whether it has fused ops on so many elements that a compiled loop would be slower
        self.wait = False  # whether to compile on the spot

    def heat(self) -> None:
        """A sample has fallen on one of its lines. It is called again for each, on the sampler's thread or a loop's."""
        self.on = True

    def look_again(self) -> None:
        """Called now and then, since a site that is off cannot notice that its work has changed."""

    def may_gain(self) -> bool:
        """Whether it is a reason to follow calls into its function."""
        return self.on

    def explain(self) -> str | None:
        """What became of it, for ``explain()``. None if there is nothing to say."""
        return None


class Context:
    """What the passes share while they rewrite one function."""

    def __init__(
        self, source: Source, code: CodeType, namespace: dict[str, Any], wait: bool, sample: Callable[[], None]
    ) -> None:
        self.source = source
        self.sample_own_thread = sample
        self.function = source.tree  # the original, which nobody may change
        self.code = code
        self.namespace = namespace  # the function's globals: a hint, since they can change
        self.wait = wait
        self.locals = local_names(source.tree)
        self.sites: list[Site] = []
        self.samples: Counter[int] = Counter()  # by line, once the twin runs
        self.constants: dict[str, object] = {}  # by the text that stands for them until the twin is compiled
        self._hidden = 0

    def constant(self, value: object) -> ast.expr:
        """An expression that gives ``value``. Use its attributes: the compiler would fold a subscript or a test."""
        stand_in = f"\0asyncexec {id(value)}"
        self.constants[stand_in] = value
        return ast.Constant(stand_in)

    def site(self, site: Site) -> ast.expr:
        site.wait = self.wait
        self.sites.append(site)
        return self.constant(site)

    def hidden(self) -> str:
        """A fresh local name, which no Python source can spell. Whoever binds it deletes it again."""
        self._hidden += 1
        return f".jit{self._hidden}"

    def is_hook(self, node: ast.AST) -> bool:
        """Whether it is one of the constants, a hidden name, or an attribute of those."""
        while isinstance(node, ast.Attribute):
            node = node.value
        if isinstance(node, ast.Name):
            return node.id.startswith(".")
        return isinstance(node, ast.Constant) and node.value in self.constants
