"""The transitions of nodes, from admission to their end."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from .._base.breathing import breathe
from .budget import FREES_LATE, Budget
from .failure import Failure
from .group import Group
from .node import ENDED, NEW, READY, RUNNING, WAITING, Cell, Node, PendingNodes, Stages, Value, ViewArgument
from .ready_queue import ReadyQueue
from .signal import Event, Waiters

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
        self.pending = PendingNodes()
        self.members: dict[Group, dict[Node, None]] = {}  # a node is listed under its group and all around that
        self.barriers: deque[tuple[int, Event]] = deque()
        self.woken: list[Waiters] = []
        self.submitted = 0
        self.opaque_nodes = 0  # pending ones whose own kernels may wait for anything
        self.ended = [0, 0, 0, 0]  # by outcome
        self._on_end = on_end  # called for nodes that have a record
        self._doomed: list[tuple[Node, Failure | None]] = []  # a work list, since chains are too long to recurse
        self.arrivals: list[tuple[Node, Cell]] = []  # another: settled inputs of nodes past their last stage

    def new_cell(self, value: Value, node: Node | None) -> Cell:
        cell = Cell.__new__(Cell, value, self._release)
        cell.node = node
        cell.owner = self
        cell.consumer = cell.writer = None
        cell.other_consumers = None
        cell.consumer_count = cell.counted = 0
        cell.held = True
        cell.is_view = value.base is not None
        cell.data = value.data
        cell.failure = value.failure
        cell.waiters = None
        if node is not None:
            cell.expect_waiters()
        return cell

    def absorb(self) -> None:
        """Catch up with all that other threads have posted, and fire what that settles."""
        inbox = self.inbox
        admitted = 0
        while inbox:
            admitted += 1
            if not admitted % 256:
                breathe()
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
        while barriers and (self.pending.oldest is None or self.pending.oldest.order >= barriers[0][0]):
            barriers.popleft()[1].fire(self.woken)
        if budget.wanting_room or budget.line:
            budget.wake_waiters(self.woken)

    def add_barrier(self, event: Event) -> None:
        """Fire ``event`` once every node admitted so far has ended."""
        self.barriers.append((self.submitted, event))

    def _admit(self, node: Node) -> None:
        node.order = node.rank = self.submitted
        self.submitted += 1
        self.pending.add(node)
        self.budget.nodes += 1
        self.opaque_nodes += node.plan.is_opaque
        queue = node.queue
        queue.unstarted += 1
        if node.group is not None:
            for group in node.group.lineage():
                self.members.setdefault(group, {})[node] = None
        node.missing = 0
        node.state = WAITING
        node.inputs = ()
        parent = node.parent
        if parent is not None:
            if parent.stages is None:  # it was cancelled or dropped during its stage
                self.abort(node, None)
                return
            parent.stages.children[node] = None
            node.rank, node.caller = parent.rank, parent.caller
            node.priority = parent.priority
        failure = self._link_arguments(node)
        if failure is not None and not node.tolerant and node.stages is None:
            self.abort(node, failure)
        elif self._is_unwanted(node):
            self.abort(node, None)
        elif not node.missing:
            self._inputs_settled(node)

    def _link_arguments(self, node: Node) -> Failure | None:
        """Gives the first failure among them."""
        failure = None
        arguments = node.arguments
        inputs: list[Cell] = []
        cells = 0
        for position in range(len(arguments)):
            if type(arguments[position]) is not Value:
                continue
            value = arguments[position]
            if value.accessor is None:
                arguments[position] = cell = self.link(node, value, inputs)
                cells += 1
                if value.base is not None:
                    self.link(node, value.base, inputs)  # a view keeps its base's memory alive
            else:
                cell = self.link(node, value.base, inputs)
                arguments[position] = ViewArgument(cell, value.accessor, value.node_id)
            if failure is None:
                failure = cell.failure
        node.arguments = tuple(arguments)
        if node.stages is not None:
            node.inputs = inputs
        elif cells == len(arguments) == len(inputs) and arguments == inputs:
            node.inputs = node.arguments
        elif len(inputs) == 1 and cell.node is not None and len(cell.node.outputs) == 1:
            node.inputs = cell.node.outputs  # which saves a tuple
        else:
            node.inputs = tuple(inputs)
        return failure

    def link(self, node: Node, value: Value, inputs: list[Cell]) -> Cell:
        """Make ``node`` a consumer of the value's cell, which joins ``inputs`` unless it is there."""
        cell = value.cell
        if cell is not None and cell.node is None and cell() is None:
            value.pending_cell()  # brought back by a finaliser: see there
            cell = None
        if cell is None:
            cell = value.cell = self.new_cell(value, None)
        elif cell.owner is not self:  # a finished value that another executor is using too
            cell = self.new_cell(value, None)
        if cell.add_consumer(node):
            inputs.append(cell)
            producer = cell.node
            if producer is not None:
                node.missing += 1
                node.opaque |= producer.opaque
                if producer.priority < node.priority:
                    self._lend_priority(producer, node.priority)
        return cell

    def _inputs_settled(self, node: Node) -> None:
        if node.overwrites:
            for position in range(node.overwrites):
                self._wait_for_readers(node, node.arguments[position])
            node.overwrites = 0
        if not node.missing:
            self.make_ready(node)

    def _wait_for_readers(self, node: Node, cell: Cell) -> None:
        """A write waits for earlier readers, unless one might take for ever or wait for it. Then its kernel copies."""
        if cell.consumer_count == 1 or cell.writer is not None:
            return
        readers = []
        for reader in cell.first_consumers(cell.consumer_count):
            if reader is not node:
                is_opaque = reader.opaque if reader.state == WAITING else reader.plan.is_opaque
                if (is_opaque and self.opaque_nodes) or reader.order > node.order:
                    return
                readers.append(reader)
        cell.writer, cell.blockers = node, len(readers)
        node.missing += 1
        for reader in readers:
            self._lend_priority(reader, node.priority)
            if node.demanded:
                self._demand(reader)

    def make_ready(self, node: Node) -> None:
        node.state = READY
        queue = node.queue
        queue.size += 1
        queue.push(node)

    def _lend_priority(self, node: Node, priority: float) -> None:
        nodes = [node]
        while nodes:
            node = nodes.pop()
            if node.priority < priority:
                node.priority = priority
                if node.state == READY:
                    node.queue.push(node)
                nodes += node.predecessors()

    def demand(self, cell: Cell) -> None:
        """A running kernel waits for ``cell``, so no limit may hold back the nodes that make it."""
        if cell.node is not None:
            self._demand(cell.node)

    def _demand(self, node: Node) -> None:
        nodes = [node]
        while nodes:
            node = nodes.pop()
            if not node.demanded:
                node.demanded = True
                if node.state == READY:
                    node.queue.demanded.append(node)
                nodes += node.predecessors()

    def _hear_releases(self) -> None:
        released = self.released
        while released:
            cell = released.popleft()
            cell.held = False
            node = cell.node
            if node is None:
                if cell.consumer_count:
                    self._count(cell)
            elif not cell.consumer_count and node.state != NEW and self._is_unwanted(node):
                self.abort(node, None)

    def _count(self, cell: Cell) -> None:
        if not cell.is_view and cell.data is not None:
            cell.counted = getattr(cell.data, "nbytes", 0)
            self.budget.bytes += cell.counted

    def _is_unwanted(self, node: Node) -> bool:
        for cell in node.outputs:
            if cell.held or cell.consumer_count:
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
            node = queue.first_demanded() if prefer_demanded else None
            if node is None:
                node = queue.pop()
        if node is not None:
            self.start(node)
        return node

    def _exempt_node(self, queue: ReadyQueue) -> Node | None:
        """Over the byte limit only the oldest node runs, and what running kernels wait for."""
        oldest = _oldest_work(self.pending)
        return oldest if oldest.queue is queue and oldest.state == READY else queue.first_demanded()

    def start(self, node: Node) -> None:
        """Take an unstarted node. If it still waits for inputs, the taker must have taken their nodes too."""
        state, node.state = node.state, RUNNING
        queue = node.queue
        queue.unstarted -= 1
        if state == READY:
            queue.note_gone()

    def unstart(self, node: Node) -> None:
        """Put back a node that was taken and has not run."""
        node.state = WAITING
        node.queue.unstarted += 1
        if not node.missing:
            self._inputs_settled(node)

    def complete(self, node: Node, results: Sequence[Any]) -> None:
        """End a running node. A result is None if it was fused away."""
        position = 0
        for cell in node.outputs:
            cell.data = results[position]
            position += 1  # noqa: SIM113 (enumerate is slower)
        self._end(node, COMPLETED, None)
        if self._doomed or self.arrivals:
            self.follow_up()

    def abort(self, node: Node, failure: Failure | None) -> None:
        """End a node with a failure that spreads to its dependents, or with None to drop it."""
        self._doomed.append((node, failure))
        self.follow_up()

    def follow_up(self) -> None:
        doomed = self._doomed
        while doomed or self.arrivals:
            if not doomed:
                node, cell = self.arrivals.pop()
                self._forward(node, cell)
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
        self.pending.remove(node)
        if not node.order % 1024:  # a failure may spread to millions
            breathe()
        self.budget.nodes -= 1
        self.opaque_nodes -= node.plan.is_opaque
        self.ended[outcome] += 1
        if node.group is not None:
            for group in node.group.lineage():
                members = self.members[group]
                del members[node]
                if not members:
                    del self.members[group]
        if node.record is not None:
            self._on_end(node, outcome)
        if node.run is not None and outcome != COMPLETED:
            node.run.note_end()
        if node.parent is not None:
            if node.parent.stages is not None:
                node.parent.stages.children.pop(node, None)
            node.parent = None
        if node.stages is not None:
            for child in node.stages.children:
                if child.can_stop():
                    self._doomed.append((child, failure))
            node.stages = None
        for cell in node.inputs:
            self.unlink(node, cell)
        # Emptied before the results show, so that a woken waiter finds the inputs freed.
        outputs = node.outputs
        node.arguments = node.inputs = node.outputs = ()
        node.context = node.plan = node.run = None
        for cell in outputs:
            self.settle(cell, failure)

    def unlink(self, node: Node, cell: Cell) -> None:
        cell.remove_consumer(node)
        writer = cell.writer
        if writer is node:
            cell.writer = None
        elif writer is not None and node.order < writer.order:
            cell.blockers -= 1
            if not cell.blockers:
                cell.writer = None
                writer.missing -= 1
                if writer.state == WAITING and not writer.missing:
                    self.make_ready(writer)
        if not cell.consumer_count:
            self._unused(cell)

    def _unused(self, cell: Cell) -> None:
        if cell.node is not None:
            self.drop_if_unwanted(cell.node)
        elif cell.counted:
            self.budget.bytes -= cell.counted
            cell.counted = 0
            if FREES_LATE:
                cell.data = None  # the cell may outlive this by as long as its caller sleeps
        elif cell.held:
            value = cell()
            if value is not None and value.cell is cell:
                value.cell = None

    def settle(self, cell: Cell, failure: Failure | None) -> None:
        cell.node = None
        cell.failure = failure
        value = cell() if cell.held else None
        if value is not None:
            # Publish before firing: a waiter that comes in between sees the value and never subscribes.
            value.data, value.failure = cell.data, failure
            if not cell.consumer_count:
                value.cell = None
        cell.fire(self.woken)
        if not cell.consumer_count:
            return
        if not cell.held:
            self._count(cell)
        if cell.consumer is not None:
            self._input_arrived(cell.consumer, cell)
        if cell.other_consumers is not None:
            for consumer in cell.other_consumers:
                self._input_arrived(consumer, cell)

    def _input_arrived(self, node: Node, cell: Cell) -> None:
        node.missing -= 1
        if node.state != WAITING:
            return
        stages = node.stages
        if stages is not None and stages.forwards is not None:
            self.arrivals.append((node, cell))
        elif cell.failure is not None and not node.tolerant and stages is None:
            self._doomed.append((node, cell.failure))
        elif not node.missing:
            self._inputs_settled(node)

    def _forward(self, node: Node, cell: Cell) -> None:
        """An input of a node with ``forwards`` is settled."""
        stages = node.stages
        if stages is None or stages.forwards is None:
            return
        outputs = stages.forwards.pop(cell, None)
        if outputs is not None:
            stages.failure = stages.failure or cell.failure
            data = cell.data  # which unlinking may drop
            node.inputs.remove(cell)
            self.unlink(node, cell)
            node.outputs = tuple([output for output in node.outputs if output not in outputs])
            for output in outputs:
                output.data = data
                self.settle(output, cell.failure)
        self.continue_stages(node, stages)

    def continue_stages(self, node: Node, stages: Stages) -> None:
        """Once all has arrived, run the next stage or end the node. The caller follows up."""
        if node.missing:
            self.drop_if_unwanted(node)
        elif not stages.forwards:
            stages.forwards = None
            if not stages.is_over:
                self.make_ready(node)
            elif stages.failure is not None:
                self._doomed.append((node, stages.failure))
            else:
                node.outputs[-1].data = True
                self.start(node)
                self._end(node, COMPLETED, None)


def _oldest_work(pending: PendingNodes) -> Node:
    """The one node that may run over the byte limit. Each turn of a loop is new work, or it would stall all else."""
    node = pending.oldest
    assert node is not None
    rank, chosen = _blocker(node)
    node = node.newer
    while node is not None and node.order < rank:
        if node.parent is None and (node.state != WAITING or node.stages is not None):
            found = _blocker(node)
            if found[0] < rank:
                rank, chosen = found
        node = node.newer
    return chosen


def _blocker(node: Node) -> tuple[int, Node]:
    """The node that must run before ``node`` can go on, after the rank of the work that it belongs to."""
    rank = node.rank
    while True:
        if node.stages is not None:
            rank = max(rank, node.rank)
        if node.stages is not None and node.stages.children:
            node = next(iter(node.stages.children))
        elif node.state == WAITING:
            node = node.predecessors()[0]
        else:
            return rank, node
