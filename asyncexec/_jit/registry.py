"""The twins that exist, by the identity of their code: code objects of different files can compare equal."""

from __future__ import annotations

import sysconfig
import weakref
from collections import Counter
from types import CodeType
from typing import Any

from .sites import Site

MAX_TWINS = 1024
# With no interpreter lock, a frame that another thread has looked at keeps its variables after it returns. NumPy then
# cannot reuse a temporary, which changes layouts. So the sampler reads no stacks there, and every site gets a trial.
READS_STACKS = not sysconfig.get_config_var("Py_GIL_DISABLED")


class Twin:
    """``code`` is None if the function has to run as it is, and ``reason`` then says why."""

    def __init__(self, original: CodeType, wait: bool) -> None:
        self.filename, self.name, self.line = original.co_filename, original.co_qualname, original.co_firstlineno
        self.wait = wait
        self.code: CodeType | None = None
        self.reason = ""
        self.sites: list[Site] = []
        self.cleanup_lines: frozenset[int] = frozenset()  # inside `finally` or `except`
        self.callees: weakref.WeakSet[Twin] = weakref.WeakSet()
        self.gains = wait or not READS_STACKS  # whether calls are to be followed into it
        self.samples: Counter[int] = Counter()  # by line
        self.watch: Any = None

    def sites_at(self, line: int) -> list[Site]:
        return [site for site in self.sites if site.first_line <= line <= site.last_line]


# By ``wait``, and then by the id of the original code.
TWINS: tuple[dict[int, Twin], dict[int, Twin]] = ({}, {})
# By the id of the twin's own code, and of its comprehensions.
RUNNING: weakref.WeakValueDictionary[int, Twin] = weakref.WeakValueDictionary()


class Gains:
    """The operations that native code has done in place of Python, less the cost of entering it, in all threads."""

    __slots__ = ("work",)

    def __init__(self) -> None:
        self.work = 0


GAINS = Gains()


def remember(original: CodeType, twin: Twin) -> Twin:
    """Gives the twin that is kept, which another thread may have made meanwhile."""
    twins, key = TWINS[twin.wait], id(original)
    twin.watch = weakref.ref(original, lambda _: twins.pop(key, None))
    if len(twins) >= MAX_TWINS:
        for oldest in list(twins)[: MAX_TWINS // 8]:
            twins.pop(oldest, None)
    return twins.setdefault(key, twin)
