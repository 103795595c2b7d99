"""Taking several connected nodes at once, to fuse them or to ship them as one task."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from .node import RUNNING, Cell, Node
from .scheduler import Scheduler


def claim_run(scheduler: Scheduler, first: Node, accepts: Callable[[Node], bool], limit: int) -> list[Node]:
    """Start up to ``limit`` nodes that can run together with the running node ``first``; give all in order.

    A consumer joins if each unfinished node that it depends on can join too. Nodes of other groups or priorities
    stay out, since a started node can no longer be cancelled or overtaken.
    """
    run = [first]
    taken = {first}
    refused: set[Node] = set()

    def with_ancestors(candidate: Node) -> list[Node]:
        found = {candidate: None}
        nodes = [candidate]
        while nodes:
            node = nodes.pop()
            alike = node.queue is first.queue and node.group is first.group and node.priority == first.priority
            if node in refused or node.state >= RUNNING or not alike or not accepts(node):
                refused.update((node, candidate))
                return []
            for cell in node.inputs:
                if cell.node is not None and cell.node not in taken and cell.node not in found:
                    found[cell.node] = None
                    nodes.append(cell.node)
            if len(run) + len(found) > limit:
                refused.add(candidate)
                return []
        return list(found)

    for member in run:  # grows as it goes
        for cell in member.outputs:
            for consumer in islice(cell.consumers, limit):
                if consumer not in taken and len(run) < limit:
                    joining = with_ancestors(consumer)
                    run += joining
                    taken.update(joining)
    for node in islice(run, 1, None):
        scheduler.start(node)
    return sorted(run, key=lambda node: node.order)


def is_needed_outside(cell: Cell, run: set[Node]) -> bool:
    """Whether anyone but the nodes of ``run`` can still read the cell."""
    return cell.held or not run.issuperset(cell.consumers)
