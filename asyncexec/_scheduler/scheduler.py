"""The transitions of nodes, from admission to their end."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from typing import Any

from .budget import FREES_LATE, Budget
from .failure import Failure
from .group import Group
from .node import ENDED, NEW, READY, RUNNING, WAITING, Cell, Node, Value
from .ready_queue import ReadyQueue
from .signal import Event, Waiters
from .stages import forward, oldest_work

COMPLETED, FAILED, CANCELLED, DROPPED = range(4)


class Scheduler:
    """The graph of pending nodes.

    Any thread may append to ``inbox`` and ``released``, and call ``new_cell``. Everything else needs the runtime's
    lock. Users' threads only ever append, so neither Ctrl-C nor a finaliser can catch a transition half done.
    """

    def __init__(self, budget: Budget, on_end: Callable[[Node, int], None]) -> None:
        self.inbox: deque[Node | Callable[[], object]] = deque()  # new nodes and commands, in order
        self.released: deque[Cell] = deque()  # cells whose values have died
        self._release = self.released.append
        self.budget = budget
        self.pending: OrderedDict[Node, None] = OrderedDict()
        self.members: dict[Group, dict[Node, None]] = {}  # a node is listed under its group and all around that
        self.barriers: deque[tuple[int, Event]] = deque()
        self.woken: list[Waiters] = []
        self.submitted = 0
        self.ended = [0, 0, 0, 0]  # by outcome
        self._on_end = on_end  # called for nodes that have a trace
        self._doomed: list[tuple[Node, Failure | None]] = []  # a work list, since chains are too long to recurse
        self.arrivals: list[tuple[Node, Cell]] = []  # another: settled inputs of nodes past their last stage

    def new_cell(self, value: Value, node: Node | None) -> Cell:
        cell = Cell(value, self._release)
        cell.node = node
        cell.owner = self
        cell.consumers = {}
        cell.counted = 0
        cell.held = True
        cell.is_view = value.base is not None
        cell.data = value.data
        cell.failure = value.failure
        cell.waiters = None if node is None else {}
        return cell

    def absorb(self) -> None:
        """Catch up with all that other threads have posted, and fire what that settles."""
        inbox = self.inbox
        while inbox:
            # Taken off only once it counts as pending, so that a caller who adds the two never counts too few.
            message = inbox[0]
            if type(message) is Node:
                self._admit(message)
                inbox.popleft()
            else:
                inbox.popleft()
                self._hear_releases()
                message()  # type: ignore[operator]
        if self.released:
            self._hear_releases()
        barriers, budget = self.barriers, self.budget
        while barriers and (not self.pending or next(iter(self.pending)).order >= barriers[0][0]):
            barriers.popleft()[1].fire(self.woken)
        if budget.wanting_room or budget.line:
            budget.wake_waiters(self.woken)

    def add_barrier(self, event: Event) -> None:
        """Fire ``event`` once every node admitted so far has ended."""
        self.barriers.append((self.submitted, event))

    def _admit(self, node: Node) -> None:
        node.order = node.rank = self.submitted
        self.submitted += 1
        self.pending[node] = None
        self.budget.nodes += 1
        node.queue.unstarted += 1
        if node.group is not None:
            for group in node.group.lineage():
                self.members.setdefault(group, {})[node] = None
        node.inputs = []
        node.missing = 0
        node.state = WAITING
        if (parent := node.parent) is not None:
            if parent.stages is None:  # it was cancelled or dropped during its stage
                self.abort(node, None)
                return
            parent.stages.children[node] = None
            node.rank, node.caller = parent.rank, parent.caller
            node.priority = parent.priority
        failure = None
        arguments = node.arguments
        for position, argument in enumerate(arguments):
            if type(argument) is Value:
                arguments[position] = cell = self.link(node, argument)
                failure = failure or cell.failure
                if argument.base is not None:
                    self.link(node, argument.base)  # a view keeps its base's memory alive
        if failure is not None and not node.tolerant and node.stages is None:
            self.abort(node, failure)
        elif not node.outputs[0].held and self._is_unwanted(node):
            self.abort(node, None)
        elif not node.missing:
            self.make_ready(node)

    def link(self, node: Node, value: Value) -> Cell:
        cell = value.cell
        if cell is not None and cell.node is None and cell() is None:
            value.pending_cell()  # brought back by a finaliser: see there
            cell = None
        if cell is None:
            cell = value.cell = self.new_cell(value, None)
        elif cell.owner is not self:  # a finished value that another executor is using too
            cell = self.new_cell(value, None)
        if node not in cell.consumers:
            cell.consumers[node] = None
            node.inputs.append(cell)
            producer = cell.node
            if producer is not None:
                node.missing += 1
                if producer.priority < node.priority:
                    self._lend_priority(producer, node.priority)
        return cell

    def make_ready(self, node: Node) -> None:
        node.state = READY
        node.queue.size += 1
        node.queue.push(node)

    def _lend_priority(self, node: Node, priority: float) -> None:
        nodes = [node]
        while nodes:
            node = nodes.pop()
            if node.priority < priority:
                node.priority = priority
                if node.state == READY:
                    node.queue.push(node)
                nodes += (cell.node for cell in node.inputs if cell.node is not None)

    def demand(self, cell: Cell) -> None:
        """A running kernel waits for ``cell``, so no limit may hold back the nodes that make it."""
        cells = [cell]
        while cells:
            node = cells.pop().node
            if node is not None and not node.demanded:
                node.demanded = True
                if node.state == READY:
                    node.queue.demanded.append(node)
                cells += node.inputs

    def _hear_releases(self) -> None:
        released = self.released
        while released:
            cell = released.popleft()
            cell.held = False
            node = cell.node
            if node is None:
                if cell.consumers:
                    self._count(cell)
            elif not cell.consumers and node.state != NEW and self._is_unwanted(node):
                self.abort(node, None)

    def _count(self, cell: Cell) -> None:
        if not cell.is_view:
            cell.counted = getattr(cell.data, "nbytes", 0)
            self.budget.bytes += cell.counted

    @staticmethod
    def _is_unwanted(node: Node) -> bool:
        for cell in node.outputs:
            if cell.held or cell.consumers:
                return False
        return node.pure and node.can_stop()

    def drop_if_unwanted(self, node: Node) -> None:
        if self._is_unwanted(node):
            self._doomed.append((node, None))

    def can_start(self, queue: ReadyQueue) -> bool:
        if not queue.size:
            return False
        return self.budget.bytes < self.budget.max_bytes or self._exempt_node(queue) is not None

    def start_next(self, queue: ReadyQueue, prefer_demanded: bool = False) -> Node | None:
        if not queue.size:
            return None
        if self.budget.bytes >= self.budget.max_bytes:
            node = self._exempt_node(queue)
        else:
            node = (prefer_demanded and queue.first_demanded()) or queue.pop()
        if node is not None:
            self.start(node)
        return node

    def _exempt_node(self, queue: ReadyQueue) -> Node | None:
        """Over the byte limit only the oldest node runs, and what running kernels wait for."""
        oldest = oldest_work(self.pending)
        return oldest if oldest.queue is queue and oldest.state == READY else queue.first_demanded()

    def start(self, node: Node) -> None:
        """Take an unstarted node. If it still waits for inputs, the taker must have taken their nodes too."""
        state, node.state = node.state, RUNNING
        node.queue.unstarted -= 1
        if state == READY:
            node.queue.note_gone()

    def complete(self, node: Node, results: Sequence[Any]) -> None:
        """End a running node. A result is None if it was fused away."""
        for position, cell in enumerate(node.outputs):  # zip with a keyword takes twice as long
            cell.data = results[position]
        self._end(node, COMPLETED, None)
        if self._doomed or self.arrivals:
            self.follow_up()

    def abort(self, node: Node, failure: Failure | None) -> None:
        """End a node with a failure that spreads to its dependents, or with None to drop it."""
        self._doomed.append((node, failure))
        self.follow_up()

    def end_stages(self, node: Node, failure: Failure | None) -> None:
        """End a node that has forwarded all its results. The caller follows up."""
        if failure is not None:
            self._doomed.append((node, failure))
            return
        node.outputs[-1].data = True
        self.start(node)
        self._end(node, COMPLETED, None)

    def follow_up(self) -> None:
        doomed = self._doomed
        while doomed or self.arrivals:
            if not doomed:
                forward(self, *self.arrivals.pop())
                continue
            node, failure = doomed.pop()
            if node.state == ENDED:
                continue
            if node.state < RUNNING:
                self.start(node)
            if failure is None:
                self._end(node, DROPPED, None)
            else:
                self._end(node, CANCELLED if failure.cancelled else FAILED, failure)

    def _end(self, node: Node, outcome: int, failure: Failure | None) -> None:
        node.state = ENDED
        del self.pending[node]
        self.budget.nodes -= 1
        self.ended[outcome] += 1
        if node.group is not None:
            for group in node.group.lineage():
                members = self.members[group]
                del members[node]
                if not members:
                    del self.members[group]
        if node.record is not None:
            self._on_end(node, outcome)
        if node.parent is not None:
            if node.parent.stages is not None:
                node.parent.stages.children.pop(node, None)
            node.parent = None
        if node.stages is not None:
            self._doomed += ((child, failure) for child in node.stages.children if child.can_stop())
            node.stages = None
        for cell in node.inputs:
            del cell.consumers[node]
            if not cell.consumers:
                self._unused(cell)
        # Emptied before the results show, so that a woken waiter finds the inputs freed.
        outputs = node.outputs
        node.arguments = node.inputs = node.outputs = []
        node.context = node.plan = None
        for cell in outputs:
            self.settle(cell, failure)

    def unlink(self, node: Node, cell: Cell) -> None:
        del cell.consumers[node]
        if not cell.consumers:
            self._unused(cell)

    def _unused(self, cell: Cell) -> None:
        if cell.node is not None:
            self.drop_if_unwanted(cell.node)
        elif cell.counted:
            self.budget.bytes -= cell.counted
            cell.counted = 0
            if FREES_LATE:
                cell.data = None  # the cell may outlive this by as long as its caller sleeps
        elif (value := cell()) is not None and value.cell is cell:
            value.cell = None

    def settle(self, cell: Cell, failure: Failure | None) -> None:
        cell.node = None
        cell.failure = failure
        value = cell()
        if value is not None:
            # Publish before firing: a waiter that comes in between sees the value and never subscribes.
            value.data, value.failure = cell.data, failure
            if not cell.consumers:
                value.cell = None
        cell.fire(self.woken)
        if cell.consumers and not cell.held:
            self._count(cell)
        for consumer in cell.consumers:
            consumer.missing -= 1
            if consumer.state == WAITING:
                stages = consumer.stages
                if stages is not None and stages.forwards is not None:
                    self.arrivals.append((consumer, cell))
                elif failure is not None and not consumer.tolerant and stages is None:
                    self._doomed.append((consumer, failure))
                elif not consumer.missing:
                    self.make_ready(consumer)
