"""Collecting traces from runtimes, and sorting them into workers' rows."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from .._base.call_site import Site, site_text
from .._base.device_spec import Device, short_name
from .._runtime.call_lock import CALL_LOCK
from .._runtime.records import NodeRecord, RequestLabel, ServingRecord
from .._runtime.runtime import Runtime

Facts = dict[str, str | float]


def name_text(name: str | Site) -> str:
    return name if isinstance(name, str) else site_text(name)


def _request_facts(labels: tuple[RequestLabel, ...]) -> Facts:
    return {"request": ", ".join(f"{name_text(name)} #{number}" for name, number in labels)} if labels else {}


class Span(NamedTuple):
    """A stretch of one worker's time, in seconds since the recording began."""

    start: float
    end: float
    trace: NodeRecord
    is_assist: bool  # blocks of a fused run that another worker leads

    @property
    def name(self) -> str:
        return "fused blocks" if self.is_assist else self.trace.name

    @property
    def category(self) -> str:
        return "op" if self.trace.source is None else "copy"

    @property
    def failed(self) -> bool:
        return self.trace.failed

    def facts(self) -> Facts:
        trace = self.trace
        facts: Facts = {"node": trace.label, "line": site_text(trace.site), **_request_facts(trace.requests)}
        if trace.source is not None:
            facts |= {"from": short_name(trace.source.name), "to": short_name(trace.device.name), "bytes": trace.nbytes}
        if trace.how:
            facts |= {"ran": trace.how, "fused run": f"n{trace.first_of_run}"}
        return facts | {"outcome": "failed"} if trace.failed else facts


class ServingSpan(NamedTuple):
    """A stretch of a request or a call, in which it either ran or waited."""

    start: float
    end: float
    record: ServingRecord
    wait: str  # its reason, if this is a wait

    @property
    def name(self) -> str:
        return self.wait or name_text(self.record.name)

    @property
    def category(self) -> str:
        return "wait" if self.wait else self.record.kind

    @property
    def failed(self) -> bool:
        return bool(self.record.outcome and not self.wait)

    def facts(self) -> Facts:
        record = self.record
        facts: Facts = {record.kind: name_text(record.name), **_request_facts(record.requests)}
        facts |= {name: round(figure, 6) for name, figure in record.figures.items()}
        return facts | {"outcome": record.outcome} if record.outcome else facts


AnySpan = Span | ServingSpan


class Row(NamedTuple):
    device: Device
    worker: str
    spans: list[AnySpan]  # in order, and none overlaps the next


class Recording:
    """It holds no runtime and no array, so a kept profile keeps nothing else alive."""

    def __init__(self) -> None:
        self._records: list[Any] = []  # the executor's threads append to it
        self.devices: dict[Device, None] = {}
        self.origin = time.perf_counter()
        self.epoch = time.time()  # the same moment
        self._workers: dict[str, Device] = {}

    @property
    def traces(self) -> list[NodeRecord]:
        """The nodes that have ended so far."""
        return [record for record in self._records.copy() if type(record) is NodeRecord]

    @property
    def served(self) -> list[ServingRecord]:
        """The requests and calls that have ended so far."""
        return [record for record in self._records.copy() if type(record) is ServingRecord]

    def attach(self, runtime: Runtime) -> None:
        with CALL_LOCK:
            for home in runtime.homes:
                self.devices[home.device] = None
                for pool in filter(None, (home.pool, home.copy_pool)):
                    self._workers |= {f"{pool.name} #{number}": home.device for number in range(pool.capacity)}
            runtime.set_profiles((*runtime.profiles, self._records))

    def detach(self, runtime: Runtime) -> None:
        with CALL_LOCK:
            runtime.set_profiles(tuple(sink for sink in runtime.profiles if sink is not self._records))

    def ran(self) -> list[NodeRecord]:
        """The nodes that have run so far, in order of their start."""
        return sorted((trace for trace in self.traces if trace.worker), key=lambda trace: trace.start)

    def rows(self) -> list[Row]:
        """Rows for requests and calls, then one for each worker, by device. What overlaps takes several."""
        host = next(iter(self.devices), None)
        lanes = self._serving_lanes()
        owners = {**dict.fromkeys(lanes, host), **self._workers}
        lanes |= {worker: [] for worker in self._workers}
        for trace in self.ran():
            for position, (worker, start, end) in enumerate([(trace.worker, trace.start, trace.end), *trace.assists]):
                owners.setdefault(worker, trace.device)
                lanes.setdefault(worker, []).append([Span(start - self.origin, end - self.origin, trace, position > 0)])
        return [
            Row(device, lane if number == 1 else f"{lane} ({number})", layer)
            for device in self.devices
            for lane in owners
            if owners[lane] == device
            for number, layer in enumerate(_layers(lanes[lane]), 1)
        ]

    def _serving_lanes(self) -> dict[str, list[list[AnySpan]]]:
        lanes: dict[str, list[list[AnySpan]]] = {"requests": [], "queued calls": [], "calls": []}
        for record in self.served:
            is_request = record.kind == "request"
            reason = "waiting for admission" if is_request else "waiting for a thread"
            stretches = [(reason, record.made, record.start or record.end)]
            if moment := record.start:
                for wait in record.waits:
                    stretches += ("", moment, wait[1]), wait
                    moment = wait[2]
                stretches.append(("", moment, record.end))
            spans: list[AnySpan] = [
                ServingSpan(start - self.origin, end - self.origin, record, wait) for wait, start, end in stretches
            ]
            if is_request:
                lanes["requests"].append(spans)
            else:
                lanes["queued calls"].append(spans[:1])
                lanes["calls"] += [spans[1:]] if record.start else []
        return {name: groups for name, groups in lanes.items() if groups}


def _layers(groups: list[list[AnySpan]]) -> list[list[AnySpan]]:
    """The spans of one group follow one another, and stay in one layer."""
    layers: list[list[AnySpan]] = [[]]
    for group in sorted(groups, key=lambda group: group[0].start):
        layer = next((layer for layer in layers if not layer or layer[-1].end <= group[0].start), None)
        if layer is None:
            layers.append(layer := [])
        layer += group
    return layers
