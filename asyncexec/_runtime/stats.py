"""A snapshot of an executor's counters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from .._core.scheduler import CANCELLED, COMPLETED, DROPPED, FAILED
from .engine import Engine
from .plan import Place


@dataclass(frozen=True)
class DeviceStats:
    queued: int
    busy_seconds: float


@dataclass(frozen=True)
class Stats:
    submitted: int
    completed: int
    failed: int
    cancelled: int
    dropped: int
    pending_nodes: int
    pending_bytes: int
    copies: int
    copied_bytes: int
    devices: Mapping[str, DeviceStats]


def read_stats(engine: Engine) -> Stats:
    """Needs the engine's lock."""
    scheduler = engine.scheduler
    inline = engine.count_inline() - engine.inline_readings
    engine.inline_readings += 1
    return Stats(
        submitted=scheduler.submitted + inline,
        completed=scheduler.ended[COMPLETED] + inline,
        failed=scheduler.ended[FAILED],
        cancelled=scheduler.ended[CANCELLED],
        dropped=scheduler.ended[DROPPED],
        pending_nodes=scheduler.budget.nodes,
        pending_bytes=scheduler.budget.bytes,
        copies=engine.copies,
        copied_bytes=engine.copied_bytes,
        devices=MappingProxyType({place.device.name: _device_stats(place) for place in engine.places}),
    )


def _device_stats(place: Place) -> DeviceStats:
    extra = place.engine.async_lane if place is place.engine.host else place.copy_lane
    lanes = [lane for lane in (place.lane, extra) if lane]
    return DeviceStats(sum(lane.queue.unstarted for lane in lanes), sum(lane.busy_seconds for lane in lanes))
