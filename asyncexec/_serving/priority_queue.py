"""A heap from which any item can be taken out, which ``heapq`` alone does not offer."""

from __future__ import annotations

import itertools
from heapq import heapify, heappop, heappush
from typing import Any

_next_number = itertools.count().__next__


class PriorityQueue:
    """The highest priority is first, then the lowest rank, then the earliest pushed. It keeps no removed item alive."""

    __slots__ = ("_heap", "entries")

    def __init__(self) -> None:
        self._heap: list[list[Any]] = []
        self.entries: dict[Any, list[Any]] = {}

    def push(self, item: Any, priority: float, rank: int = 0) -> None:
        entry = self.entries[item] = [-priority, rank, _next_number(), item]
        heappush(self._heap, entry)

    def first(self) -> Any:
        """The queue must not be empty."""
        heap = self._heap
        while heap[0][3] is None:
            heappop(heap)
        return heap[0][3]

    def discard(self, item: Any) -> bool:
        """Whether it was there."""
        entry = self.entries.pop(item, None)
        if entry is None:
            return False
        entry[3] = None
        if len(self._heap) > 2 * len(self.entries) + 32:
            self._heap = list(self.entries.values())
            heapify(self._heap)
        return True
