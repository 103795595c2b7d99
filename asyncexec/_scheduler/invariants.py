"""What holds between any two transitions. Tests check it after every step."""

from __future__ import annotations

from collections import Counter

from .node import READY, RUNNING, SET_ASIDE, WAITING, Node
from .scheduler import Scheduler


def validate(scheduler: Scheduler) -> None:
    """Raise AssertionError if any count or link is wrong."""
    pending, aside = list(scheduler.pending), list(scheduler.aside.nodes)
    assert scheduler.budget.nodes == len(scheduler.pending) == len(pending)
    assert len(scheduler.aside.nodes) == len(aside)
    assert scheduler.submitted == sum(scheduler.ended) + len(pending) + len(aside)
    assert scheduler.opaque_nodes == sum(node.may_hold_up for node in pending)
    assert [node.order for node in pending] == sorted(node.order for node in pending)
    live = {*pending, *aside}
    for node in live:
        _validate_links(node, live)
    for node in pending:
        _validate_pending(node)
    for node in aside:
        assert node.state == SET_ASIDE and node.group is None and node.stages is None
        assert all(consumer.state == SET_ASIDE for cell in node.outputs for consumer in cell.consumers)
        assert any(cell.held or cell.consumers for cell in node.outputs)
        assert not any(cell.writer is node for cell in node.inputs)
    _validate_bytes(scheduler, live)
    _validate_queues(pending)
    memberships = {(group, node) for node in pending if node.group for group in node.group.lineage()}
    assert memberships == {(group, node) for group, nodes in scheduler.members.items() for node in nodes}


def _validate_links(node: Node, live: set[Node]) -> None:
    assert node.missing == sum(cell.node is not None or cell.writer is node for cell in node.inputs)
    assert all(cell.node is node and cell.waiters is not None for cell in node.outputs)
    assert all(consumer in live for cell in node.outputs for consumer in cell.consumers)
    for cell in node.inputs:
        consumers = cell.consumers
        assert node in consumers and cell.consumer_count == len(consumers)
        assert cell.aside_consumers == sum(other.state == SET_ASIDE for other in consumers)
        assert cell.writer is not node or cell.blockers == sum(other.order < node.order for other in consumers)
    if node.stages is None:
        assert all(cell.node.id < node.id for cell in node.inputs if cell.node is not None)
    else:
        assert all(child in live and child.parent is node for child in node.stages.children)
    if node.state != RUNNING and node.run is None:
        assert node.tolerant or node.stages or all(cell.failure is None for cell in node.inputs) or node.skipped_for


def _validate_pending(node: Node) -> None:
    assert node.state in (WAITING, READY, RUNNING)
    assert node.state == RUNNING or (node.state == WAITING) == (node.missing > 0)
    assert all(other.state <= RUNNING and other.priority >= node.priority for other in node.predecessors())
    assert node.state == RUNNING or not node.pure or any(cell.held or cell.consumers for cell in node.outputs)


def _validate_bytes(scheduler: Scheduler, live: set[Node]) -> None:
    inputs = {cell for node in live for cell in node.inputs}
    needed = {cell for cell in inputs if cell.aside_consumers < cell.consumer_count}
    assert scheduler.budget.bytes == sum(cell.counted for cell in needed)
    assert scheduler.aside.bytes == sum(cell.counted for cell in inputs - needed) + scheduler.aside.run_bytes()
    assert not any(cell.held and cell.counted for cell in inputs)


def _validate_queues(pending: list[Node]) -> None:
    ready = Counter(node.queue for node in pending if node.state == READY)
    unstarted = Counter(node.queue for node in pending if node.state != RUNNING)
    for queue in {node.queue for node in pending}:
        assert (queue.size, queue.unstarted) == (ready[queue], unstarted[queue])
        heaps = [heap for callers in queue.levels.values() for heap in callers.values()]
        entries = {node for heap in heaps for *_, order, node in heap if order == node.order}
        entries.update([queue.only] if queue.only and queue.size == 1 else [])
        assert all(node in entries for node in pending if node.queue is queue and node.state == READY)
