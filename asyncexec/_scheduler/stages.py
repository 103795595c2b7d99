"""Nodes that run in stages, which is how a traced function, a branch or a loop is one node.

A stage enqueues *children*, and names the values that the next stage waits for. In between the node waits like any
other, so it holds no worker, and priorities, limits and dropping apply as they are. It gets failed inputs instead of
failing with them, and it can be cancelled at any moment, which ends its children too. Its last output carries no
array: it settles when the node ends.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .failure import Failure
from .node import WAITING, Cell, Node, Value

if TYPE_CHECKING:
    from .scheduler import Scheduler


class Stages:
    __slots__ = ("children", "driver", "failure", "forwards", "is_over")

    def __init__(self, driver: Any) -> None:
        self.driver = driver  # what runs the stages
        self.children: OrderedDict[Node, None] = OrderedDict()  # those that are pending
        # The inputs that no stage will read, and so are let go as they settle. Each lists the outputs that it feeds.
        self.forwards: dict[Cell, list[Cell]] | None = None
        self.failure: Failure | None = None  # the first among those inputs
        self.is_over = False  # the last stage has run


def begin_stage(scheduler: Scheduler, node: Node) -> list[Cell]:
    """Take a started node's arguments from it, so that each is freed after its last use."""
    arguments, node.arguments = node.arguments, []
    while node.inputs:
        scheduler.unlink(node, node.inputs.pop())
    return arguments


def next_stage(scheduler: Scheduler, node: Node, values: list[Value], effects: list[Value], to_back: bool) -> None:
    """Run the node again on ``values``, once those and ``effects`` are settled.

    With ``to_back``, its caller's later calls go first.
    """
    if (stages := node.stages) is not None:
        if to_back:
            node.rank = scheduler.submitted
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
        wanted = {cell: value for cell, value in zip(node.outputs, values, strict=False) if cell.held or cell.consumers}
        cells = _wait_for(scheduler, node, [*wanted.values(), *effects])
        forwards: dict[Cell, list[Cell]] = {cell: [] for cell in cells}
        for output, cell in zip(wanted, cells, strict=False):
            forwards[cell].append(output)
        _await_arrivals(scheduler, node, stages, forwards)
    values.clear()
    effects.clear()


def forward(scheduler: Scheduler, node: Node, cell: Cell) -> None:
    """An input of a node with ``forwards`` is settled."""
    stages = node.stages
    if stages is None or stages.forwards is None:
        return
    outputs = stages.forwards.pop(cell, None)
    if outputs is not None:
        stages.failure = stages.failure or cell.failure
        node.inputs.remove(cell)
        scheduler.unlink(node, cell)
        for output in outputs:
            node.outputs.remove(output)
            output.data = cell.data
            scheduler.settle(output, cell.failure)
    _go_on(scheduler, node, stages)


def _wait_for(scheduler: Scheduler, node: Node, values: Sequence[Value]) -> list[Cell]:
    node.state = WAITING
    node.queue.unstarted += 1
    cells = [scheduler.link(node, value) for value in values]
    if node.demanded:
        for cell in cells:
            scheduler.demand(cell)
    return cells


def _await_arrivals(scheduler: Scheduler, node: Node, stages: Stages, forwards: dict[Cell, list[Cell]]) -> None:
    stages.forwards = forwards
    scheduler.arrivals += ((node, cell) for cell in forwards if cell.node is None)
    _go_on(scheduler, node, stages)
    scheduler.follow_up()


def _go_on(scheduler: Scheduler, node: Node, stages: Stages) -> None:
    if node.missing:
        scheduler.drop_if_unwanted(node)
    elif not stages.forwards:
        stages.forwards = None
        if stages.is_over:
            scheduler.end_stages(node, stages.failure)
        else:
            scheduler.make_ready(node)


def oldest_work(pending: Iterable[Node]) -> Node:
    """The one node that may run over the byte limit. Each turn of a loop is new work, or it would stall all else."""
    nodes = iter(pending)
    rank, chosen = _blocker(next(nodes))
    for node in nodes:
        if node.order >= rank:
            break
        if node.parent is None and (node.state != WAITING or node.stages is not None):
            found = _blocker(node)
            if found[0] < rank:
                rank, chosen = found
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
            node = next(cell.node for cell in node.inputs if cell.node is not None)
        else:
            return rank, node
