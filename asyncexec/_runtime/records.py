"""What a profile learns of one node, call or request."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._base.call_site import Site
from .._base.device_spec import Device
from .._placement.scope import current_scope
from .._scheduler.node import Value
from .._scheduler.scheduler import COMPLETED, FAILED
from .plan import Plan

# Each is called with every new runtime, before that takes any work.
runtime_watchers: list[Callable[[Any], None]] = []


# A request's name, or else its line, and a number that tells it from the others.
RequestLabel = tuple[str | Site, int]


@dataclass(slots=True)
class ServingRecord:
    """A request, a call of ``to_thread``, a step of a stream or a batch. Moments are by ``time.perf_counter``."""

    kind: str  # "request", "call", "step" or "batch"
    name: str | Site
    sinks: tuple[list[Any], ...]  # the open profiles, which get it when it ends
    made: float
    requests: tuple[RequestLabel, ...] = ()
    start: float = 0.0  # when it was admitted, or began on a thread, if it ever did
    end: float = 0.0
    outcome: str = ""  # empty if all went well
    # The stretches in which a call did not compute, each after its reason.
    waits: list[tuple[str, float, float]] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)

    def publish(self, start: float, end: float, error_type: type[BaseException] | None) -> None:
        self.start, self.end, self.outcome = start, end, "" if error_type is None else error_type.__name__
        sinks, self.sinks = self.sinks, ()
        for sink in sinks:
            sink.append(self)


@dataclass(slots=True)
class NodeRecord:
    node_id: int
    name: str
    device: Device  # for a copy, its target
    source: Device | None  # for a copy
    inputs: tuple[int, ...]
    site: Site
    sinks: tuple[list[NodeRecord], ...]  # the open profiles, which get it when the node ends
    requests: tuple[RequestLabel, ...] = ()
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
        group = current_scope().group
        requests = () if group is None or group.account is None else group.account.requests
        return cls(node_id, plan.op.name, plan.home.device, source, inputs, site, sinks, requests)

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
