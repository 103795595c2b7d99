"""What a profile learns of one node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._core.node import Value
from .._core.scheduler import COMPLETED
from .._vocabulary.call_site import Site
from .._vocabulary.device_spec import Device
from .plan import Plan


@dataclass(slots=True)
class Trace:
    node_id: int
    name: str
    device: Device  # for a copy, its target
    source: Device | None  # for a copy
    inputs: tuple[int, ...]
    site: Site
    sinks: tuple[list[Trace], ...]  # the open profiles, which get it when the node ends
    nbytes: int = 0  # that a copy moved
    worker: str = ""  # empty if it never ran
    start: float = 0.0  # time.perf_counter()
    end: float = 0.0
    outcome: int = COMPLETED

    @classmethod
    def of(cls, node_id: int, plan: Plan, operands: list[Any], site: Site, sinks: tuple[list[Trace], ...]) -> Trace:
        inputs = tuple(operand.node_id for operand in operands if type(operand) is Value)
        source = None if plan.source is None else plan.source.device
        return cls(node_id, plan.op.name, plan.place.device, source, inputs, site, sinks)

    def ran(self, worker: str, start: float, end: float) -> None:
        self.worker, self.start, self.end = worker, start, end

    def publish(self, outcome: int) -> None:
        self.outcome = outcome
        sinks, self.sinks = self.sinks, ()
        for sink in sinks:
            sink.append(self)
