"""Taking several connected nodes at once, to fuse them or to ship them as one task."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

from .node import RUNNING, Cell, Node
from .scheduler import Scheduler

_ORDER = attrgetter("order")


def claim_run(scheduler: Scheduler, first: Node, accepts: Callable[[Node], bool], limit: int) -> list[Node]:
    """Start up to ``limit`` nodes that can run together with the running node ``first``; give all in order.

    A consumer joins if each unfinished node that it depends on can join too. Nodes of other groups or priorities
    stay out, since a started node can no longer be cancelled or overtaken.
    """
    run = [first]
    taken = {first}
    refused: set[Node] = set()
    position = 0
    while position < len(run):
        member = run[position]
        position += 1
        for cell in member.outputs:
            for consumer in cell.first_consumers(limit):
                if consumer not in taken and len(run) < limit:
                    joining = _with_ancestors(consumer, first, accepts, taken, refused, limit - len(run))
                    run += joining
                    taken.update(joining)
    scheduler.last_claim = run
    for member in run:
        if member is not first:
            scheduler.start(member)
    run.sort(key=_ORDER)
    return run


def claimed_with(scheduler: Scheduler, first: Node) -> list[Node]:
    """The nodes that were started together with ``first``, by a claim that has raised before it could give them."""
    claimed = scheduler.last_claim if first in scheduler.last_claim else [first]
    return [node for node in scheduler.pending if node.state == RUNNING and (node in claimed or node.run is first)]


def _with_ancestors(
    candidate: Node, first: Node, accepts: Callable[[Node], bool], taken: set[Node], refused: set[Node], room: int
) -> list[Node]:
    found = {candidate: None}
    nodes = [candidate]
    while nodes:
        node = nodes.pop()
        alike = node.queue is first.queue and node.group is first.group and node.priority == first.priority
        if node in refused or node.state >= RUNNING or node.runs_alone or not alike or not accepts(node):
            refused.update((node, candidate))
            return []
        for cell in node.inputs:
            if cell.node is not None and cell.node not in taken and cell.node not in found:
                found[cell.node] = None
                nodes.append(cell.node)
        if len(found) > room:
            refused.add(candidate)
            return []
    return list(found)


def is_needed_outside(cell: Cell, run: set[Node]) -> bool:
    """Whether anyone but the nodes of ``run`` can still read the cell."""
    return cell.held or cell.consumer_count > len(run) or not run.issuperset(cell.consumers)
