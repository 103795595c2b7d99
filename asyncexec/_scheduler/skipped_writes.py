"""A write that cannot be made, through no fault of the data, leaves its target as it was.

That is so when its source was cancelled with a group, and when it or its source ran out of memory. The write's node
then runs no kernel: it waits for its target, and passes that on.
"""

from __future__ import annotations

from .failure import Failure, GroupCancelled, WriteFailure
from .node import Node, ViewArgument


def is_skipped_by(node: Node, failure: Failure) -> bool:
    # A step of a traced call fails that call, which has its own way back to a variable's old value.
    if not node.plan.targets or node.parent is not None or node.run is not None:
        return False
    if not (failure.spares_targets or (node.tolerant and node.fallback is not None)):
        return False
    # A device that runs batches may have been handed the buffer for good.
    targets = node.arguments[: node.plan.targets]
    return all(cell.node is not None or cell.data is not None or cell.failure is not None for cell in targets)


def misled_readers(write: Node, failure: Failure) -> list[Node]:
    """The nodes that were enqueued to read what a skipped write would have left, even after further writes to it.

    They end with it. Otherwise ``scratch[:] = cancelled; state[:] = scratch`` would fill ``state`` with stale data.
    """
    if type(failure) is not GroupCancelled or write.tolerant:
        return []
    readers, writes = [], [write]
    while writes:
        write = writes.pop()
        if write.id in failure.passed_writes:
            continue
        failure.passed_writes.add(write.id)
        for cell in write.outputs:
            for consumer in cell.consumers:
                sources = consumer.arguments[consumer.plan.targets :]
                if any(item is cell or (type(item) is ViewArgument and item.cell is cell) for item in sources):
                    readers += [] if consumer.tolerant else [consumer]
                elif consumer.plan.targets and not consumer.plan.replaces_target:
                    writes.append(consumer)
    return readers


def pass_on_targets(node: Node) -> Failure:
    """Give a skipped write's outputs the data of its targets. The failure is for the outputs that get none."""
    failure, targets = node.skipped_for, node.arguments
    assert failure is not None
    for cell in targets:
        if cell.failure is not None:
            lost: Failure = cell.failure
            return lost if len(targets) == 1 else lost.for_dependents()
    if not (failure.cancelled or node.tolerant):  # a variable reports through another handle, but an array has only one
        return WriteFailure(failure, targets[0].data) if len(targets) == 1 else failure
    for output, cell in zip(node.outputs, targets, strict=False):
        output.data = cell.data
    return failure
