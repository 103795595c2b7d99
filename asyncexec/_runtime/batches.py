"""Handing a device a run of connected nodes at once, where each hand-over is slow."""

from __future__ import annotations

from typing import Any

from .._devices.interface import BatchCall, Earlier
from .._scheduler.failure import Failure
from .._scheduler.node import Cell, Node
from .._scheduler.runs import claim_run, is_needed_outside
from .._scheduler.scheduler import Scheduler
from .kernel_call import Outcome, failure_of, inherited_failure
from .pool import WorkerPool


def claim_batch(scheduler: Scheduler, first: Node) -> Batch | None:
    """Needs the runtime's lock."""
    driver = first.plan.home.driver

    def joins(node: Node) -> bool:
        return node.plan.claim is claim_batch and driver.batches(node.plan.op)

    if not joins(first):
        return None
    nodes = claim_run(scheduler, first, joins, driver.batch_limit)
    members = set(nodes)
    return Batch(nodes, [[is_needed_outside(cell, members) for cell in node.outputs] for node in nodes])


def _with_data(node: Node) -> Any:
    return zip(node.arguments, node.operands(), strict=True)


class Batch:
    def __init__(self, nodes: list[Node], kept: list[list[bool]]) -> None:
        self.nodes = nodes
        self._kept = kept

    def lead(self, pool: WorkerPool) -> list[Outcome]:
        results = self._call()
        failed: dict[Cell, Failure] = {}
        outcomes: list[Outcome] = []
        for node, result in zip(self.nodes, results, strict=True):
            outcome = inherited_failure(node, failed) or result
            if isinstance(outcome, BaseException):
                outcome = failure_of(node, node.plan, outcome)
            if isinstance(outcome, Failure):
                failed.update(dict.fromkeys(node.outputs, outcome))
            outcomes.append(outcome)
        return outcomes

    def _call(self) -> list[Any]:
        made = {
            cell: Earlier(call, output)
            for call, node in enumerate(self.nodes)
            for output, cell in enumerate(node.outputs)
        }
        calls = [
            BatchCall(
                node.plan.op,
                node.plan.kernel,
                [made.get(item, data) if type(item) is Cell else data for item, data in _with_data(node)],
                kept,
                node.context,
                [(array_type.shape, array_type.dtype) for array_type in node.plan.types],
                node.site,
            )
            for node, kept in zip(self.nodes, self._kept, strict=True)
        ]
        for node in self.nodes:
            for cell in node.arguments[: node.plan.op.mutates]:
                if not cell.held and cell.consumer_count == 1:
                    cell.data = None  # so that the buffer can be written in place
        return self.nodes[0].plan.home.driver.run_batch(calls)  # type: ignore[no-any-return]
