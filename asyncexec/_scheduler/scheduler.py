"""The transitions of nodes, from admission to their end."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._base.breathing import breathe
from .budget import FREES_LATE, Budget
from .failure import Failure, GroupCancelled
from .group import Group
from .node import (
    BACKGROUND,
    ENDED,
    NEW,
    READY,
    RUNNING,
    SET_ASIDE,
    WAITING,
    Cell,
    Node,
    PendingNodes,
    Stages,
    Value,
    ViewArgument,
)
from .ready_queue import ReadyQueue
from .set_aside import SetAside, before_writes, needed_for
from .signal import NOBODY, Event, Waiters
from .skipped_writes import is_skipped_by, misled_readers, pass_on_targets

COMPLETED, FAILED, CANCELLED, DROPPED = range(4)


class Hooks(NamedTuple):
    """What the scheduler needs of whoever runs it."""

    post: Callable[[Callable[[], object]], object]  # appends a command to the inbox, and has it absorbed
    on_release: Callable[[Any], object]  # a weak reference's callback, after which ``absorb`` should be called
    on_end: Callable[[Node, int], None]  # for nodes that have a record
    on_skip: Callable[[str, Any], None]  # gets the op and the site of a skipped write, outside every lock


class Scheduler:
    """The graph of pending nodes.

    Any thread may append to ``inbox`` and ``released``, and call ``new_cell`` and ``ask_for``. Everything else needs
    the runtime's lock. Users' threads only ever append, so neither Ctrl-C nor a finaliser can catch a transition half
    done.
    """

    def __init__(self, budget: Budget, hooks: Hooks) -> None:
        self.inbox: deque[Node | Callable[[], object]] = deque()  # new nodes and commands, in order
        self.released: deque[Cell] = deque()  # cells whose values have died
        self._release = self.released.append
        self.budget = budget
        self.pending = PendingNodes()
        self.aside = SetAside(hooks.on_release)
        self._aside_nodes = self.aside.nodes
        self.members: dict[Group, dict[Node, None]] = {}  # a node is listed under its group and all around that
        self.barriers: deque[tuple[int, Event]] = deque()
        self.woken: list[Waiters] = []
        self.submitted = 0
        self.next_order = 0  # which counts resumed nodes too
        self.opaque_nodes = 0  # pending ones whose own kernels may wait for anything
        self.ended = [0, 0, 0, 0]  # by outcome
        self.last_claim: Sequence[Node] = ()  # while a worker prepares them to run together: see runs.py
        self._hooks = hooks
        self._doomed: list[tuple[Node, Failure | None]] = []  # a work list, since chains are too long to recurse
        self.arrivals: list[tuple[Node, Cell]] = []  # another: settled inputs of nodes past their last stage
        self._skipped: list[Node] = []  # and a third: skipped writes whose targets are settled

    def new_cell(self, value: Value, node: Node | None) -> Cell:
        cell = Cell.__new__(Cell, value, self._release)
        cell.node = node
        cell.owner = self
        cell.consumer = cell.writer = None
        cell.other_consumers = None
        cell.consumer_count = cell.aside_consumers = cell.counted = 0
        cell.held = True
        cell.is_counted_aside = False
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
        if self._aside_nodes.count:
            self._trim_aside()
        barriers, budget = self.barriers, self.budget
        while barriers and (self.pending.oldest is None or self.pending.oldest.order >= barriers[0][0]):
            barriers.popleft()[1].fire(self.woken)
        if budget.wanting_room or budget.line:
            budget.wake_waiters(self.woken)

    def add_barrier(self, event: Event) -> None:
        """Fire ``event`` once every node admitted so far has ended."""
        self.barriers.append((self.next_order, event))

    def _admit(self, node: Node) -> None:
        node.fallback = node.skipped_for = None
        node.may_hold_up = node.opaque
        if self._aside_nodes.count:
            self._resume_inputs(node)
        self.submitted += 1
        self._add_pending(node)
        queue = node.queue
        queue.unstarted += 1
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
        if failure is not None and _fails_with_inputs(node):
            self.abort(node, failure)
        elif self._is_unwanted(node):
            self.abort(node, None)
        elif not node.missing:
            self._inputs_settled(node)

    def _add_pending(self, node: Node) -> None:
        node.order = node.rank = self.next_order
        self.next_order += 1
        self.pending.add(node)
        self.budget.nodes += 1
        self.opaque_nodes += node.may_hold_up
        if node.group is not None:
            for group in node.group.lineage():
                self.members.setdefault(group, {})[node] = None

    def _remove_pending(self, node: Node) -> None:
        self.pending.remove(node)
        self.budget.nodes -= 1
        self.opaque_nodes -= node.may_hold_up
        if node.group is not None:
            for group in node.group.lineage():
                members = self.members[group]
                del members[node]
                if not members:
                    del self.members[group]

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
            if cell.is_counted_aside:
                self._recount(cell)
            producer = cell.node
            if producer is not None:
                node.missing += 1
                node.opaque |= producer.opaque
                if producer.priority < node.priority:
                    self._lend_priority(producer, node.priority)
        return cell

    def _inputs_settled(self, node: Node) -> None:
        if node.skipped_for is not None:
            self._skipped.append(node)
            return
        if node.state == SET_ASIDE:
            return
        if node.overwrites:
            for position in range(node.overwrites):
                self._wait_for_readers(node, node.arguments[position])
            node.overwrites = 0
        if not node.missing:
            self.make_ready(node)

    def _wait_for_readers(self, node: Node, cell: Cell) -> None:
        """A write waits for earlier readers, unless one might take for ever or wait for it. Then its kernel copies."""
        if cell.consumer_count == 1 or cell.writer is not None or cell.aside_consumers:
            return
        readers = []
        for reader in cell.first_consumers(cell.consumer_count):
            if reader is not node:
                is_opaque = reader.opaque if reader.state == WAITING else reader.may_hold_up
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
            if cell.aside_consumers:
                self._recount(cell)

    def _recount(self, cell: Cell) -> None:
        """Move its size to the bytes that are set aside if all its consumers are, and else back."""
        is_aside = cell.counted > 0 and cell.aside_consumers == cell.consumer_count > 0
        if is_aside != cell.is_counted_aside:
            cell.is_counted_aside = is_aside
            nbytes = cell.counted if is_aside else -cell.counted
            self.aside.bytes += nbytes
            self.budget.bytes -= nbytes

    def _is_unwanted(self, node: Node) -> bool:
        for cell in node.outputs:
            if cell.held or cell.consumer_count:
                return False
        return (node.pure or node.state == SET_ASIDE) and node.can_stop()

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
        if node.state == SET_ASIDE:
            return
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
        if self._doomed or self.arrivals or self._skipped:
            self.follow_up()

    def abort(self, node: Node, failure: Failure | None) -> None:
        """End a node with a failure that spreads to its dependents, or with None to drop it."""
        self._doomed.append((node, failure))
        self.follow_up()

    def follow_up(self) -> None:
        """Work off all that the last transition has set in motion."""
        doomed = self._doomed
        while doomed or self.arrivals or self._skipped:
            if doomed:
                node, failure = doomed.pop()
                if node.state == ENDED:
                    continue
                if failure is not None:
                    failure = failure.for_dependents()
                if failure is None or not is_skipped_by(node, failure):
                    self._end_early(node, failure)
                elif node.skipped_for is None:
                    self._skip(node, failure)
            elif self.arrivals:
                node, cell = self.arrivals.pop()
                self._forward(node, cell)
            else:
                node = self._skipped.pop()
                if node.state != ENDED:
                    self._end_early(node, pass_on_targets(node))

    def _end_early(self, node: Node, failure: Failure | None) -> None:
        if node.state < RUNNING:
            self.start(node)
        if failure is None:
            self._end(node, DROPPED, None)
            return
        if node.plan.is_assignment and node.parent is None and node.arguments[0].failure is None:
            self._log_skip(node, failure)
        self._end(node, CANCELLED if failure.cancelled else FAILED, failure)

    def _end(self, node: Node, outcome: int, failure: Failure | None) -> None:
        """Each output takes ``failure``, unless it has been given data."""
        if node.state == SET_ASIDE:
            self._remove_aside(node)
        else:
            self._remove_pending(node)
        node.state = ENDED
        if not node.order % 1024:  # a failure may spread to millions
            breathe()
        self.ended[outcome] += 1
        if node.record is not None:
            self._hooks.on_end(node, outcome)
        if node.run is not None and outcome != COMPLETED:
            node.run.note_end()
            self.aside.unpark(node.run)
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
        node.context = node.plan = node.run = node.fallback = node.skipped_for = None
        for cell in outputs:
            self.settle(cell, failure if cell.data is None else None)

    def unlink(self, node: Node, cell: Cell) -> None:
        cell.remove_consumer(node)
        writer = cell.writer
        if writer is node:
            cell.writer = None
        elif writer is not None and node.order < writer.order:
            cell.blockers -= 1
            if not cell.blockers:
                self._release_writer(cell, writer)
        if cell.aside_consumers:
            self._recount(cell)
        elif not cell.consumer_count:
            self._unused(cell)

    def _release_writer(self, cell: Cell, writer: Node) -> None:
        cell.writer = None
        writer.missing -= 1
        if writer.state == WAITING and not writer.missing:
            self.make_ready(writer)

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
        if node.state != WAITING and (node.state != SET_ASIDE or node.run is not None):
            return
        stages = node.stages
        if stages is not None and stages.forwards is not None:
            self.arrivals.append((node, cell))
        elif cell.failure is not None and node.skipped_for is None and _fails_with_inputs(node):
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

    # Setting aside, and resuming.

    def set_aside(self, node: Node) -> None:
        """Stop a node that no pending one will need. The caller follows up, once it has set aside their consumers."""
        if node.run is not None:
            node.run.pause()
        elif node.state < RUNNING:
            self.start(node)
        self._remove_pending(node)
        node.state, node.group = SET_ASIDE, None
        if not node.order % 256:
            breathe()
        for cell in node.inputs:
            # No write may wait for it. One that finds it still among the readers copies the buffer.
            writer = cell.writer
            if writer is not None and node.order <= writer.order:
                self._release_writer(cell, writer)
        self._add_aside(node)
        for cell in node.outputs:
            # Most of its waiters are being cancelled too. The others wait again, which resumes it.
            waiters = cell.waiters
            for wake, waiter in waiters.copy().items() if waiters else ():
                if waiter is not NOBODY and waiters is not None and waiters.pop(wake, False):
                    self.woken.append({wake: waiter})
        self.drop_if_unwanted(node)

    def _add_aside(self, node: Node) -> None:
        self.aside.add(node)
        for cell in node.inputs:
            cell.aside_consumers += 1
            self._recount(cell)

    def _remove_aside(self, node: Node) -> None:
        self.aside.remove(node)
        for cell in node.inputs:
            cell.aside_consumers -= 1
            self._recount(cell)

    def ask_for(self, cell: Cell, waiter: object) -> None:
        """From any thread: ``waiter`` needs the cell's value, so its work must go on, as part of the waiter's own."""
        self._hooks.post(functools.partial(self._resume_for, cell, waiter if isinstance(waiter, Group) else None))

    def _resume_for(self, cell: Cell, group: Group | None) -> None:
        node, priority = cell.node, 0.0 if group is None else group.priority
        if node is not None and node.state == SET_ASIDE:
            self.resume(node, group, priority)
        elif node is not None:
            self._lend_priority(node, priority)

    def resume(self, last: Node, group: Group | None, priority: float) -> None:
        """Make a node pending again, with all that it depends on, as if ``group`` had just enqueued them."""
        for node in needed_for(last):
            self._remove_aside(node)
            node.group, node.priority, node.queue = group, priority, node.plan.pool.queue
            self._add_pending(node)
            if not node.order % 256:
                breathe()
            if node.run is not None:
                node.state = RUNNING
                self.aside.unpark(node.run)
                continue
            node.state, node.overwrites = WAITING, node.plan.mutates
            node.queue.unstarted += 1
            for producer in node.predecessors():
                self._lend_priority(producer, priority)
                if node.demanded:
                    self._demand(producer)
            if not node.missing:
                self._inputs_settled(node)

    def resume_all(self) -> None:
        while self._aside_nodes.oldest is not None:
            self.resume(self._aside_nodes.oldest, None, 0)

    def _trim_aside(self) -> None:
        """What is set aside may be as much again as the pending work. Past that, the oldest is computed."""
        nodes, budget = self._aside_nodes, self.budget
        while nodes.oldest is not None and (nodes.count > budget.max_nodes or self.aside.bytes > budget.max_bytes):
            self.resume(nodes.oldest, None, BACKGROUND)

    def _resume_inputs(self, node: Node) -> None:
        """Before a node is admitted, so that it comes after its inputs in the order."""
        arguments = node.arguments
        for position in reversed(range(len(arguments))):  # a write's target last, since its sources may need that
            if type(arguments[position]) is not Value:
                continue
            value = arguments[position]
            if not position and node.plan.replaces_target and node.parent is None and self._bypass_target(node):
                value = arguments[0]
            self._resume_value(value, node)
            if value.base is not None:
                self._resume_value(value.base, node)

    def _resume_value(self, value: Value, consumer: Node) -> None:
        cell = value.cell
        if cell is not None and cell.node is not None and cell.node.state == SET_ASIDE:
            self.resume(cell.node, consumer.group, consumer.priority)

    def _bypass_target(self, node: Node) -> bool:
        """Give a write that replaces its whole target the version from before the writes that are set aside.

        It holds on to those until it has run, since it may yet be skipped. It would then wait for nodes that come
        after it in the order, and so it counts as opaque: no other write waits for it or its dependents.
        """
        target = node.arguments[0]
        if target.cell is None or (cell := before_writes(target.cell)) is target.cell:
            return False
        earlier = cell()
        if earlier is None:
            earlier = Value(target.node_id, target.type, cell.data)
            earlier.failure, earlier.cell = cell.failure, None if cell.node is None else cell
        node.arguments[0], node.fallback = earlier, target
        node.opaque = node.may_hold_up = True
        return True

    # Skipping a write.

    def _skip(self, node: Node, failure: Failure) -> None:
        """Let go of all but the write's targets. Once those are settled, it passes them on."""
        is_aside = node.state == SET_ASIDE
        if is_aside:
            self._remove_aside(node)
        elif node.state != WAITING:
            if node.state == READY:
                self.start(node)
            node.state = WAITING
            node.queue.unstarted += 1
        inputs, fallback = node.inputs, node.fallback
        node.skipped_for, node.runs_alone, node.fallback = failure, True, None
        node.arguments = node.arguments[: node.plan.targets] if fallback is None else ()
        targets = list(dict.fromkeys(node.arguments))
        for cell in inputs:
            if cell not in targets:
                self.unlink(node, cell)
            elif cell.writer is node:
                cell.writer = None
        if fallback is not None:
            if not is_aside:
                self._resume_value(fallback, node)
            node.arguments = (self.link(node, fallback, targets),)
            if node.demanded:
                self.demand(targets[0])
        node.inputs = tuple(targets)
        node.missing = sum([cell.node is not None for cell in targets])
        if is_aside:
            self._add_aside(node)
        if not node.tolerant and node.arguments[0].failure is None:
            self._log_skip(node, failure)
        self._doomed += [(reader, failure) for reader in misled_readers(node, failure)]
        if not node.missing:
            self._skipped.append(node)
        self.drop_if_unwanted(node)

    def _log_skip(self, node: Node, failure: Failure) -> None:
        if type(failure) is GroupCancelled and (node.code, node.offset) not in failure.logged_sites:
            failure.logged_sites.add((node.code, node.offset))
            self.woken.append({functools.partial(self._hooks.on_skip, node.plan.op.name, node.site): NOBODY})


def _fails_with_inputs(node: Node) -> bool:
    return node.stages is None and (not node.tolerant or node.fallback is not None)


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
