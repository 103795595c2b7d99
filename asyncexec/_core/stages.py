"""Nodes that run in stages, which is how a traced function, a branch or a loop is one node.

A stage enqueues *children*, and names the values that the next stage waits for. In between the node waits like any
other, so it holds no worker, and priorities, limits and dropping apply as they are. It gets failed inputs instead of
failing with them, and it can be cancelled at any moment, which ends its children too. Its last output carries no
array: it settles when the node ends.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .failure import Failure
from .node import ENDED, WAITING, Cell, Node, Value

if TYPE_CHECKING:
    from .scheduler import Scheduler


class Stages:
    __slots__ = ("children", "driver", "failure", "forwards")

    def __init__(self, driver: Any) -> None:
        self.driver = driver  # what runs the stages
        self.children: OrderedDict[Node, None] = OrderedDict()  # those that are pending
        # After the last stage: for each input, the outputs that take its outcome.
        self.forwards: dict[Cell, list[Cell]] | None = None
        self.failure: Failure | None = None  # the first among those inputs


def begin_stage(scheduler: Scheduler, node: Node) -> list[Cell]:
    """Take a started node's arguments from it, so that each is freed after its last use."""
    arguments, node.arguments = node.arguments, []
    while node.inputs:
        scheduler.unlink(node, node.inputs.pop())
    return arguments


def next_stage(scheduler: Scheduler, node: Node, values: list[Value], to_back: bool) -> None:
    """Run the node again once ``values`` are settled. With ``to_back``, its caller's later calls go first."""
    if node.state != ENDED:
        if to_back:
            node.rank = scheduler.submitted
        node.arguments = list(_wait_for(scheduler, node, values))
        if not node.missing:
            scheduler.make_ready(node)
    values.clear()


def last_stage(scheduler: Scheduler, node: Node, values: list[Value]) -> None:
    """Each output takes the outcome of its value. The node ends when those, and any further values, are settled."""
    if node.state != ENDED:
        assert node.stages is not None
        outputs = node.outputs[:-1]
        wanted = {cell: value for cell, value in zip(outputs, values, strict=False) if cell.held or cell.consumers}
        cells = _wait_for(scheduler, node, [*wanted.values(), *values[len(outputs) :]])
        forwards = node.stages.forwards = {cell: [] for cell in cells}
        for output, cell in zip(wanted, cells, strict=False):
            forwards[cell].append(output)
        scheduler.arrivals += ((node, cell) for cell in forwards if cell.node is None)
        if not forwards:
            scheduler.end_stages(node, None)
        scheduler.follow_up()
    values.clear()


def forward(scheduler: Scheduler, node: Node, cell: Cell) -> None:
    """One of the values that the last stage named is settled."""
    stages = node.stages
    if node.state == ENDED or stages is None or stages.forwards is None:
        return
    stages.failure = stages.failure or cell.failure
    node.inputs.remove(cell)
    scheduler.unlink(node, cell)
    for output in stages.forwards.pop(cell):
        node.outputs.remove(output)
        output.data = cell.data
        scheduler.settle(output, cell.failure)
    if not stages.forwards:
        scheduler.end_stages(node, stages.failure)
    elif node.missing:
        scheduler.drop_if_unwanted(node)


def _wait_for(scheduler: Scheduler, node: Node, values: Sequence[Value]) -> list[Cell]:
    node.state = WAITING
    node.queue.unstarted += 1
    cells = [scheduler.link(node, value) for value in values]
    if node.demanded:
        for cell in cells:
            scheduler.demand(cell)
    return cells


def first_to_run(node: Node) -> Node:
    """The node that must run before ``node`` can go on. Only with stages can that be a later one."""
    while True:
        if node.stages is not None and node.stages.children:
            node = next(iter(node.stages.children))
        elif node.state == WAITING:
            node = next(cell.node for cell in node.inputs if cell.node is not None)
        else:
            return node
