"""What a profile learns of one node."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._base.call_site import Site
from .._base.device_spec import Device
from .._scheduler.node import Value
from .._scheduler.scheduler import COMPLETED, FAILED
from .plan import Plan

# Each is called with every new runtime, before that takes any work.
runtime_watchers: list[Callable[[Any], None]] = []


@dataclass(slots=True)
class NodeRecord:
    node_id: int
    name: str
    device: Device  # for a copy, its target
    source: Device | None  # for a copy
    inputs: tuple[int, ...]
    site: Site
    sinks: tuple[list[NodeRecord], ...]  # the open profiles, which get it when the node ends
    nbytes: int = 0  # that a copy moved
    worker: str = ""  # empty if it never ran
    start: float = 0.0  # time.perf_counter()
    end: float = 0.0
    outcome: int = COMPLETED
    how: str = ""  # "fused" or "generated", if it ran in a fused program
    first_of_run: int = 0  # the id of that program's first node
    # For the first node of a fused run: the other workers that took blocks, each with its start and end.
    assists: list[tuple[str, float, float]] = field(default_factory=list)

    @classmethod
    def of(
        cls, node_id: int, plan: Plan, operands: list[Any], site: Site, sinks: tuple[list[NodeRecord], ...]
    ) -> NodeRecord:
        # A view that is no node shows as its base.
        values = [operand for operand in operands if type(operand) is Value]
        inputs = tuple((value if value.accessor is None else value.base).node_id for value in values)  # type: ignore[union-attr]
        source = None if plan.source is None else plan.source.device
        return cls(node_id, plan.op.name, plan.home.device, source, inputs, site, sinks)

    @property
    def label(self) -> str:
        return f"n{self.node_id} = {self.name}({', '.join(f'n{node_id}' for node_id in self.inputs)})"

    @property
    def failed(self) -> bool:
        return self.outcome == FAILED

    def ran(self, worker: str, start: float, end: float) -> None:
        self.worker, self.start, self.end = worker, start, end

    def publish(self, outcome: int) -> None:
        self.outcome = outcome
        sinks, self.sinks = self.sinks, ()
        for sink in sinks:
            sink.append(self)
