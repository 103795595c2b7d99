"""What holds between any two transitions. Tests check it after every step."""

from __future__ import annotations

from collections import Counter

from .node import READY, RUNNING, WAITING
from .scheduler import Scheduler


def validate(scheduler: Scheduler) -> None:
    pending = scheduler.pending
    assert scheduler.budget.nodes == len(pending)
    assert scheduler.submitted == sum(scheduler.ended) + len(pending)
    assert [node.order for node in pending] == sorted(node.order for node in pending)
    for node in pending:
        assert node.state in (WAITING, READY, RUNNING)
        assert node.missing == sum(cell.node is not None or cell.writer is node for cell in node.inputs)
        assert node.state == RUNNING or (node.state == WAITING) == (node.missing > 0)
        assert all(node in cell.consumers for cell in node.inputs)
        assert all(cell.node is node and cell.waiters is not None for cell in node.outputs)
        assert all(consumer in pending for cell in node.outputs for consumer in cell.consumers)
        for cell in node.inputs:
            assert cell.consumer_count == len(cell.consumers)
            assert cell.writer is not node or cell.blockers == sum(other.order < node.order for other in cell.consumers)
        producers = node.predecessors()
        assert all(other in pending and other.priority >= node.priority for other in producers)
        if node.stages is None:
            assert all(cell.node.id < node.id for cell in node.inputs if cell.node is not None)
        else:
            assert all(child in pending and child.parent is node for child in node.stages.children)
        if node.state != RUNNING:
            assert node.tolerant or node.stages or all(cell.failure is None for cell in node.inputs)
            assert not node.pure or any(cell.held or cell.consumers for cell in node.outputs)
    inputs = {cell for node in pending for cell in node.inputs}
    assert scheduler.budget.bytes == sum(cell.counted for cell in inputs)
    assert not any(cell.held and cell.counted for cell in inputs)
    ready = Counter(node.queue for node in pending if node.state == READY)
    unstarted = Counter(node.queue for node in pending if node.state != RUNNING)
    for queue in {node.queue for node in pending}:
        assert (queue.size, queue.unstarted) == (ready[queue], unstarted[queue])
        entries = {node for callers in queue.levels.values() for heap in callers.values() for *_, node in heap}
        entries.update([queue.only] if queue.only and queue.size == 1 else [])
        assert all(node in entries for node in pending if node.queue is queue and node.state == READY)
    memberships = {(group, node) for node in pending if node.group for group in node.group.lineage()}
    assert memberships == {(group, node) for group, nodes in scheduler.members.items() for node in nodes}
