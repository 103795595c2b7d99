"""Collecting traces from runtimes, and sorting them into workers' rows."""

from __future__ import annotations

import time
from typing import NamedTuple

from .._base.call_site import site_text
from .._base.device_spec import Device, short_name
from .._runtime.call_lock import CALL_LOCK
from .._runtime.records import NodeRecord
from .._runtime.runtime import Runtime


class Span(NamedTuple):
    """A stretch of one worker's time, in seconds since the recording began."""

    start: float
    end: float
    trace: NodeRecord
    is_assist: bool  # blocks of a fused run that another worker leads

    @property
    def name(self) -> str:
        return "fused blocks" if self.is_assist else self.trace.name

    def facts(self) -> dict[str, str | int]:
        trace = self.trace
        facts: dict[str, str | int] = {"node": trace.label, "line": site_text(trace.site)}
        if trace.source is not None:
            facts |= {"from": short_name(trace.source.name), "to": short_name(trace.device.name), "bytes": trace.nbytes}
        if trace.how:
            facts |= {"ran": trace.how, "fused run": f"n{trace.first_of_run}"}
        return facts | {"outcome": "failed"} if trace.failed else facts


class Row(NamedTuple):
    device: Device
    worker: str
    spans: list[Span]  # in order, and none overlaps the next


class Recording:
    """It holds no runtime and no array, so a kept profile keeps nothing else alive."""

    def __init__(self) -> None:
        self.traces: list[NodeRecord] = []  # the executor's threads append to it
        self.devices: dict[Device, None] = {}
        self.origin = time.perf_counter()
        self.epoch = time.time()  # the same moment
        self._workers: dict[str, Device] = {}

    def attach(self, runtime: Runtime) -> None:
        with CALL_LOCK:
            for home in runtime.homes:
                self.devices[home.device] = None
                for pool in filter(None, (home.pool, home.copy_pool)):
                    self._workers |= {f"{pool.name} #{number}": home.device for number in range(pool.capacity)}
            runtime.set_profiles((*runtime.profiles, self.traces))

    def detach(self, runtime: Runtime) -> None:
        with CALL_LOCK:
            runtime.set_profiles(tuple(sink for sink in runtime.profiles if sink is not self.traces))

    def ran(self) -> list[NodeRecord]:
        """The nodes that have run so far, in order of their start."""
        return sorted((trace for trace in self.traces.copy() if trace.worker), key=lambda trace: trace.start)

    def rows(self) -> list[Row]:
        """A row for each worker, by device. Callers and async kernels may overlap, and then take several."""
        owners = dict(self._workers)
        spans: dict[str, list[Span]] = {worker: [] for worker in owners}
        for trace in self.ran():
            for position, (worker, start, end) in enumerate([(trace.worker, trace.start, trace.end), *trace.assists]):
                owners.setdefault(worker, trace.device)
                spans.setdefault(worker, []).append(Span(start - self.origin, end - self.origin, trace, position > 0))
        return [
            Row(device, worker if number == 1 else f"{worker} ({number})", layer)
            for device in self.devices
            for worker in owners
            if owners[worker] == device
            for number, layer in enumerate(_layers(spans[worker]), 1)
        ]


def _layers(spans: list[Span]) -> list[list[Span]]:
    layers: list[list[Span]] = [[]]
    for span in sorted(spans, key=lambda span: span.start):
        layer = next((layer for layer in layers if not layer or layer[-1].end <= span.start), None)
        if layer is None:
            layers.append(layer := [])
        layer.append(span)
    return layers
