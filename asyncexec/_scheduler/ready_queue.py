"""The order in which ready nodes run."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import islice

from .node import READY, Node

# A search looks at this many callers, so that its cost does not grow with their number.
_SEARCHED_CALLERS = 64


class ReadyQueue:
    """Highest priority first. Within a priority callers take turns, each in the order of its own calls.

    A node that is cancelled, fused or promoted leaves its entry behind, and ``pop`` skips it.
    """

    __slots__ = ("demanded", "levels", "only", "size", "unstarted")

    def __init__(self) -> None:
        self.levels: dict[float, OrderedDict[object, list[tuple[int, int, Node]]]] = {}
        self.only: Node | None = None  # in a chain one node is ready at a time, and needs no ordering
        self.demanded: deque[Node] = deque()
        self.size = 0  # nodes that are ready
        self.unstarted = 0  # those, and the ones that wait for inputs

    def push(self, node: Node) -> None:
        """Add a node that ``size`` already counts."""
        if node.demanded:
            self.demanded.append(node)
        if self.size == 1 and not self.levels:
            self.only = node
            return
        self._file_only()
        self._file(node)

    def _file_only(self) -> None:
        if self.only is not None:
            self._file(self.only)
            self.only = None

    def _file(self, node: Node) -> None:
        callers = self.levels.get(node.priority)
        if callers is None:
            callers = self.levels[node.priority] = OrderedDict()
        heap = callers.get(node.caller)
        if heap is None:
            callers[node.caller] = [(node.rank, node.order, node)]
        else:
            heappush(heap, (node.rank, node.order, node))

    def pop(self) -> Node:
        """The next node, which the caller must start. ``size`` must not be zero."""
        if self.only is not None:
            return self.only
        levels = self.levels
        while True:
            priority = max(levels)
            callers = levels[priority]
            caller, heap = callers.popitem(last=False)
            node = heappop(heap)[2]
            while node.state != READY and heap:
                node = heappop(heap)[2]
            if heap:
                callers[caller] = heap
            elif not callers:
                del levels[priority]
            if node.state == READY:
                return node

    def find(self, accepts: Callable[[Node], bool]) -> Node | None:
        """The oldest accepted node that is next for one of the latest callers of the highest priority."""
        self._file_only()
        found = None
        for priority in sorted(self.levels, reverse=True):
            any_ready = False
            for heap in islice(reversed(self.levels[priority].values()), _SEARCHED_CALLERS):
                while len(heap) > 1 and heap[0][-1].state != READY:
                    heappop(heap)
                node = heap[0][-1]
                if node.state == READY:
                    any_ready = True
                    if accepts(node) and (found is None or node.order < found.order):
                        found = node
            if any_ready:
                break
        return found

    def take(self, node: Node) -> None:
        """Remove the entry of a node that ``find`` gave. Its caller goes to the back, as after any turn."""
        callers = self.levels[node.priority]
        heap = callers.pop(node.caller)
        heappop(heap)
        if heap:
            callers[node.caller] = heap
        elif not callers:
            del self.levels[node.priority]

    def first_demanded(self) -> Node | None:
        demanded = self.demanded
        while demanded and demanded[0].state != READY:
            demanded.popleft()
        return demanded[0] if demanded else None

    def note_gone(self) -> None:
        """A ready node has started or ended."""
        self.size -= 1
        if not self.size:
            self.only = None
            self.levels.clear()
            self.demanded.clear()
