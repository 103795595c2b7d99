"""When the hooks of a run of statements are on."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from typing import Any

from ..registry import READS_STACKS
from ..sites import Site
from .plans import Hook
from .tracing import Window, plan_for


class StatementSite(Site):
    """A hook goes off when it keeps finding nothing to fuse, and the site goes off with the last of them."""

    __slots__ = ("_hooks", "_samples")

    def __init__(self, run: Sequence[ast.stmt]) -> None:
        super().__init__(run)
        self._hooks: list[Any] = []
        self._samples = 0

    def add_hook(self, window: Window) -> Any:
        self._hooks.append(Hook(self, functools.partial(plan_for, self, window)))
        return self._hooks[-1]

    def heat(self) -> None:
        """Larger arrays may come later, so hooks that went off get further chances, ever more rarely."""
        self._samples += 1
        if self._samples & (self._samples - 1) == 0 or self._samples % 256 == 0:
            self._arm()

    def look_again(self) -> None:
        if not READS_STACKS:
            self._arm()

    def _arm(self) -> None:
        for hook in self._hooks:
            hook.arm()
        self.on = True

    def note_hook_off(self) -> None:
        self.on = any(hook.on for hook in self._hooks)

    def explain(self) -> str | None:
        texts = dict.fromkeys(text for hook in self._hooks for text in hook.descriptions())
        return "fused: " + "; ".join(texts) if texts else None
