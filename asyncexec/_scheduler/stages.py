"""Nodes that run in stages, which is how a traced function, a branch or a loop is one node.

A stage enqueues *children*, and names the values that the next stage waits for. In between the node waits like any
other, so it holds no worker, and priorities, limits and dropping apply as they are. It gets failed inputs instead of
failing with them, and it can be cancelled at any moment, which ends its children too. Its last output carries no
array: it settles when the node ends.
"""

from __future__ import annotations

from collections.abc import Sequence

from .node import WAITING, Cell, Node, Stages, Value
from .scheduler import Scheduler


def begin_stage(scheduler: Scheduler, node: Node) -> None:
    """Take a started node's arguments from it, so that each is freed after its last use."""
    node.arguments = ()
    while node.inputs:
        scheduler.unlink(node, node.inputs.pop())


def next_stage(scheduler: Scheduler, node: Node, values: list[Value], effects: list[Value], to_back: bool) -> None:
    """Run the node again on ``values``, once those and ``effects`` are settled.

    With ``to_back``, its caller's later calls go first.
    """
    if (stages := node.stages) is not None:
        if to_back:
            node.rank = scheduler.next_order
        cells = _wait_for(scheduler, node, [*values, *effects])
        node.arguments = cells[: len(values)]
        unread = set(cells).difference(node.arguments)
        _await_arrivals(scheduler, node, stages, {cell: [] for cell in cells if cell in unread})
    values.clear()
    effects.clear()


def last_stage(scheduler: Scheduler, node: Node, values: list[Value], effects: list[Value]) -> None:
    """Each output takes the outcome of its value. The node ends when those and ``effects`` are settled."""
    if (stages := node.stages) is not None:
        stages.is_over = True
        pairs = zip(node.outputs, values, strict=False)
        wanted = {cell: value for cell, value in pairs if cell.held or cell.consumer_count}
        cells = _wait_for(scheduler, node, [*wanted.values(), *effects])
        forwards: dict[Cell, list[Cell]] = {cell: [] for cell in cells}
        for output, cell in zip(wanted, cells, strict=False):
            forwards[cell].append(output)
        _await_arrivals(scheduler, node, stages, forwards)
    values.clear()
    effects.clear()


def _wait_for(scheduler: Scheduler, node: Node, values: Sequence[Value]) -> list[Cell]:
    node.state = WAITING
    node.queue.unstarted += 1
    cells = [scheduler.link(node, value, node.inputs) for value in values]
    if node.demanded:
        for cell in cells:
            scheduler.demand(cell)
    return cells


def _await_arrivals(scheduler: Scheduler, node: Node, stages: Stages, forwards: dict[Cell, list[Cell]]) -> None:
    stages.forwards = forwards
    scheduler.arrivals += ((node, cell) for cell in forwards if cell.node is None)
    scheduler.continue_stages(node, stages)
    scheduler.follow_up()
