"""Choosing the nodes that a cancellation ends, and those that it sets aside."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter

from .._base.errors import NodeCancelledError
from .failure import Failure, GroupCancelled
from .group import Group
from .node import ENDED, SET_ASIDE, Cell, Node, ViewArgument
from .scheduler import Scheduler
from .signal import UNGROUPED


def cancel_value(scheduler: Scheduler, cell: Cell) -> None:
    node = cell.node
    if node is not None and node.plan.op.reports:
        node = node.arguments[0].node
    if node is not None and node.can_stop():
        _cancel(scheduler, [node], f"node {node.id} was cancelled")


def cancel_view(scheduler: Scheduler, cell: Cell, view_id: int) -> None:
    """A view that is no node has dependents too."""

    def reads_view(node: Node) -> bool:
        return any(type(argument) is ViewArgument and argument.view_id == view_id for argument in node.arguments)

    readers = [node for node in cell.consumers if node.can_stop() and reads_view(node)]
    _cancel(scheduler, readers, f"node {view_id} was cancelled")


def cancel_group(scheduler: Scheduler, group: Group) -> None:
    """Stop the group's nodes, except those that a live node, task or thread outside it needs.

    What can be computed later with the same result is set aside, and the rest is cancelled.
    """
    members = [
        node
        for node in scheduler.members.get(group, ())
        if node.group is group or (node.group is not None and node.group.passes_to(group))
    ]
    if not all(map(_can_be_set_aside, members)):
        unawaited = [node for node in members if not _is_awaited(node, lambda waiter: not waiter.passes_to(group))]
        failure = GroupCancelled()
        # A tolerant node is what keeps a variable's last good value, so it does without them.
        for node in _unneeded(unawaited, lambda consumer: not consumer.tolerant):
            if node.state != ENDED and not _can_be_set_aside(node):
                scheduler.abort(node, failure)
    nodes = _with_orphans([node for node in members if node.state != ENDED and _can_be_set_aside(node)])
    unawaited = [node for node in nodes if not _is_awaited(node, lambda waiter: group not in waiter.lineage())]
    for node in _without_needed_runs(_unneeded(unawaited, lambda consumer: True)):
        scheduler.set_aside(node)
    scheduler.follow_up()


def _can_be_set_aside(node: Node) -> bool:
    """Whether it is pure, or a built-in assignment or draw, whose order the variable's versions keep."""
    return node.stages is None and (node.pure or not node.plan.runs_users_code)


def _is_awaited(node: Node, is_outside: Callable[[Group], bool]) -> bool:
    for cell in node.outputs:
        waiters = cell.waiters
        for waiter in waiters.copy().values() if waiters else ():
            if waiter is UNGROUPED or (isinstance(waiter, Group) and is_outside(waiter)):
                return True
    return False


def _with_orphans(members: list[Node]) -> list[Node]:
    """Add the nodes of other groups that may be pending only for the sake of these. All come in order."""
    found, nodes = set(members), members.copy()
    while nodes:
        for cell in nodes.pop().inputs:
            node = cell.node
            if node is not None and node not in found and _is_orphan(node):
                found.add(node)
                nodes.append(node)
    return members if len(found) == len(members) else sorted(found, key=attrgetter("order"))


def _is_orphan(node: Node) -> bool:
    if node.parent is not None or not _can_be_set_aside(node):
        return False
    group = node.group
    if group is not None and any(outer.cancelled and group.passes_to(outer) for outer in group.lineage()):
        return True
    return node.pure and not node.plan.targets and not any(cell.held for cell in node.outputs)


def _without_needed_runs(nodes: list[Node]) -> list[Node]:
    """A fused run that is under way pauses as a whole, or not at all."""
    chosen = {node for node in nodes if node.run is not None}
    runs = {node.run for node in chosen}
    needed = {run for run in runs if not all(node in chosen or node.state == ENDED for node in run.nodes)}
    return [node for node in nodes if node.run not in needed] if needed else nodes


def cancel_unstarted(scheduler: Scheduler) -> None:
    for call in scheduler.budget.calls.copy():
        call.cancel("the call was cancelled when its executor closed")
    # A tolerant node is what keeps a variable's last good value.
    nodes = [node for node in (*scheduler.aside.nodes, *scheduler.pending) if not node.tolerant]
    unstarted = [node for node in nodes if node.can_stop() and not node.plan.op.reports]
    _cancel(scheduler, unstarted, "the node was cancelled when its executor closed")


def abandon_pure(scheduler: Scheduler) -> None:
    """Cancel the pure work that no impure node or running kernel needs."""
    scheduler.resume_all()
    pure = [node for node in scheduler.pending if node.pure and not node.demanded and node.parent is None]
    _cancel(scheduler, _unneeded(pure, lambda consumer: True), "the node was dropped at interpreter exit")


def _unneeded(nodes: list[Node], needs_inputs: Callable[[Node], bool]) -> list[Node]:
    # Consumers are admitted after their inputs, so one pass from the newest settles every node.
    chosen: dict[Node, None] = {}
    for node in reversed(nodes):
        if node.can_stop() and not _is_needed(node, chosen, needs_inputs):
            chosen[node] = None
    return list(reversed(chosen))


def _is_needed(node: Node, chosen: dict[Node, None], needs_inputs: Callable[[Node], bool]) -> bool:
    for cell in node.outputs:
        for consumer in cell.consumers:
            if consumer not in chosen and consumer.state != SET_ASIDE and needs_inputs(consumer):
                return True
    return False


def _cancel(scheduler: Scheduler, nodes: Iterable[Node], reason: str) -> None:
    failure = Failure(NodeCancelledError(reason))
    for node in nodes:
        scheduler.abort(node, failure)
