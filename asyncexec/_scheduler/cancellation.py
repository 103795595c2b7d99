"""Choosing the nodes that a cancellation ends."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .._base.errors import NodeCancelledError
from .failure import Failure
from .group import Group
from .node import Cell, Node, ViewArgument
from .scheduler import Scheduler
from .signal import UNGROUPED


def cancel_value(scheduler: Scheduler, cell: Cell) -> None:
    node = cell.node
    if node is not None and node.can_stop():
        _cancel(scheduler, [node], f"node {node.id} was cancelled")


def cancel_view(scheduler: Scheduler, cell: Cell, view_id: int) -> None:
    """A view that is no node has dependents too."""

    def reads_view(node: Node) -> bool:
        return any(type(argument) is ViewArgument and argument.view_id == view_id for argument in node.arguments)

    readers = [node for node in cell.consumers if node.can_stop() and reads_view(node)]
    _cancel(scheduler, readers, f"node {view_id} was cancelled")


def cancel_group(scheduler: Scheduler, group: Group) -> None:
    """Cancel the group's unstarted nodes, except those that a live node, task or thread outside it needs."""
    members = [node for node in scheduler.members.get(group, ()) if node.group and node.group.passes_to(group)]
    unawaited = [node for node in members if not _is_awaited_outside(node, group)]
    unneeded = _unneeded(unawaited, lambda consumer: not consumer.tolerant)
    _cancel(scheduler, unneeded, "the node was cancelled, since its group was left by an exception")


def _is_awaited_outside(node: Node, group: Group) -> bool:
    for cell in node.outputs:
        waiters = cell.waiters
        for waiter in waiters.copy().values() if waiters else ():
            if waiter is UNGROUPED or (isinstance(waiter, Group) and group not in waiter.lineage()):
                return True
    return False


def cancel_unstarted(scheduler: Scheduler) -> None:
    for call in scheduler.budget.calls.copy():
        call.cancel("the call was cancelled when its executor closed")
    # A tolerant node is what keeps a variable's last good value.
    unstarted = [node for node in scheduler.pending if node.can_stop() and not node.tolerant]
    _cancel(scheduler, unstarted, "the node was cancelled when its executor closed")


def abandon_pure(scheduler: Scheduler) -> None:
    """Cancel the pure work that no impure node or running kernel needs."""
    pure = [node for node in scheduler.pending if node.pure and not node.demanded and node.parent is None]
    _cancel(scheduler, _unneeded(pure, lambda consumer: True), "the node was dropped at interpreter exit")


def _unneeded(nodes: list[Node], needs_inputs: Callable[[Node], bool]) -> list[Node]:
    # Consumers are admitted after their inputs, so one pass from the newest settles every node.
    chosen: dict[Node, None] = {}
    for node in reversed(nodes):
        consumers = (consumer for cell in node.outputs for consumer in cell.consumers)
        if node.can_stop() and all(consumer in chosen or not needs_inputs(consumer) for consumer in consumers):
            chosen[node] = None
    return list(reversed(chosen))


def _cancel(scheduler: Scheduler, nodes: Iterable[Node], reason: str) -> None:
    failure = Failure(NodeCancelledError(reason))
    for node in nodes:
        scheduler.abort(node, failure)
