"""The order in which ready nodes run."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import islice

from .group import Account
from .node import READY, Node

# A search looks at this many callers, so that its cost does not grow with their number.
_SEARCHED_CALLERS = 64
# All requests together take turns as two callers, so that a short node never waits for every older request.
_SHORT_NODES_OF_REQUESTS = object()
_OTHER_NODES_OF_REQUESTS = object()
# The nodes of a request that has had less time than this go first, unless they would themselves take about as long.
_SMALL_SECONDS = 0.002
_SMALL_COST = 2**20

# Whether its request is past being small, that request's rank, the node's rank and order, and the node.
_Entry = tuple[bool, int, int, int, Node]


class ReadyQueue:
    """Highest priority first. Within a priority callers take turns, each in the order of its own calls.

    Requests do not take turns with each other, which would make them all late: the oldest goes first.
    A node that is cancelled, set aside, fused or promoted leaves its entry behind, and ``pop`` skips it.
    """

    __slots__ = ("demanded", "levels", "only", "priorities", "size", "unstarted")

    def __init__(self) -> None:
        self.levels: dict[float, OrderedDict[object, list[_Entry]]] = {}
        self.priorities: list[float] = []  # a heap of the keys of ``levels``, negated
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
            heappush(self.priorities, -node.priority)
        account = _account_of(node)
        caller = _caller_of(node, account)
        entry: _Entry
        if account is None:
            entry = (False, 0, node.rank, node.order, node)
        else:
            is_large = not node.plan.is_short and node.plan.cost > _SMALL_COST
            is_large = is_large or account.busy_seconds() > _SMALL_SECONDS
            entry = (is_large, account.rank, node.rank, node.order, node)
        heap = callers.get(caller)
        if heap is None:
            callers[caller] = [entry]
        else:
            heappush(heap, entry)

    def _top_level(self) -> OrderedDict[object, list[_Entry]] | None:
        while self.priorities:
            callers = self.levels[-self.priorities[0]]
            if callers:
                return callers
            del self.levels[-heappop(self.priorities)]
        return None

    def pop(self) -> Node:
        """The next node, which the caller must start. ``size`` must not be zero."""
        if self.only is not None:
            return self.only
        while True:
            callers = self._top_level()
            assert callers is not None
            caller, heap = callers.popitem(last=False)
            entry = heappop(heap)
            while _is_stale(entry) and heap:
                entry = heappop(heap)
            if heap:
                callers[caller] = heap
            if not _is_stale(entry):
                return entry[4]

    def top_priority(self) -> float:
        """``size`` must not be zero."""
        while self.only is None and self.only_callers_next() is None:
            callers = self._top_level()
            assert callers is not None
            caller, heap = next(iter(callers.items()))
            if not _is_stale(heap[0]):
                return heap[0][4].priority
            heappop(heap)
            if not heap:
                del callers[caller]
        return self.only_callers_next().priority  # type: ignore[union-attr]

    def only_callers_next(self) -> Node | None:
        """The node that ``pop`` would give, if no other caller waits for a turn."""
        if self.only is not None:
            return self.only
        while (callers := self._top_level()) is not None and len(callers) == 1:
            heap = next(iter(callers.values()))
            while heap and _is_stale(heap[0]):
                heappop(heap)
            if heap:
                return heap[0][4]
            callers.clear()
        return None

    def find(self, accepts: Callable[[Node], bool]) -> Node | None:
        """The oldest accepted node that is next for one of the latest callers of the highest priority."""
        self._file_only()
        found = None
        any_ready = False
        while not any_ready and (callers := self._top_level()) is not None:
            for caller in list(islice(reversed(callers), _SEARCHED_CALLERS)):
                heap = callers[caller]
                while heap and _is_stale(heap[0]):
                    heappop(heap)
                if not heap:
                    del callers[caller]
                    continue
                any_ready = True
                node = heap[0][4]
                if accepts(node) and (found is None or node.order < found.order):
                    found = node
        return found

    def take(self, node: Node) -> None:
        """Remove the entry of a node that ``find`` gave. Its caller goes to the back, as after any turn."""
        callers = self.levels[node.priority]
        caller = _caller_of(node, _account_of(node))
        heap = callers.pop(caller)
        heappop(heap)
        if heap:
            callers[caller] = heap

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
            if self.levels:
                self.levels.clear()
                self.priorities.clear()
            self.demanded.clear()


def _is_stale(entry: _Entry) -> bool:
    node = entry[4]
    return node.state != READY or node.order != entry[3]  # a node that is resumed gets a new order


def _account_of(node: Node) -> Account | None:
    while node.group is None:
        if node.parent is None:
            return None
        node = node.parent
    return node.group.account


def _caller_of(node: Node, account: Account | None) -> object:
    if account is None:
        return node.caller
    return _SHORT_NODES_OF_REQUESTS if node.plan.is_short else _OTHER_NODES_OF_REQUESTS
