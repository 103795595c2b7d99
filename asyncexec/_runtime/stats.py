"""A snapshot of an executor's counters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .._scheduler.scheduler import CANCELLED, COMPLETED, DROPPED, FAILED
from .plan import DeviceState
from .runtime import Runtime


@dataclass(frozen=True)
class DeviceStats:
    """One device's part of ``Stats``.

    Attributes:
        queued: Its nodes that have not started.
        busy_seconds: The time that its workers have spent in kernels and copies.
    """

    queued: int
    busy_seconds: float


@dataclass(frozen=True)
class Stats:
    """The frozen snapshot that ``Executor.stats()`` gives. It is a dataclass, so ``dataclasses.asdict`` takes it.

    Nodes are ops on handles. Plain NumPy code in a call of ``to_thread``, under ``jit`` or not, makes none, and shows
    only in the figures for requests and calls.

    Attributes:
        submitted: All the nodes so far. It is the sum of the next five and ``set_aside``.
        completed: The nodes that gave a result.
        failed: The nodes that ended in an error.
        cancelled: The nodes that were cancelled for good.
        dropped: The nodes that never ran, because nobody could reach their results.
        pending_nodes: The nodes that have not ended.
        pending_bytes: The bytes that only those keep alive.
        set_aside: The nodes of cancelled work that will run only if they are needed.
        copies: The copies between devices.
        copied_bytes: The bytes in those copies.
        devices: The figures of each device, by its name.
        waiting_requests: The requests that are not admitted yet.
        rejected_requests: The requests that have got ``OverloadError``.
        waiting_calls: The calls of ``to_thread``, steps of streams and batched items that have not begun.
        running_calls: Those that have a thread. A batch counts once.
    """

    submitted: int
    completed: int
    failed: int
    cancelled: int
    dropped: int
    pending_nodes: int
    pending_bytes: int
    set_aside: int
    copies: int
    copied_bytes: int
    devices: Mapping[str, DeviceStats]
    waiting_requests: int
    rejected_requests: int
    waiting_calls: int
    running_calls: int


def read_stats(runtime: Runtime) -> Stats:
    """Needs the runtime's lock."""
    scheduler = runtime.scheduler
    inline = runtime.count_inline() - runtime.inline_readings + runtime.ready_ops
    runtime.inline_readings += 1
    return Stats(
        submitted=scheduler.submitted + inline,
        completed=scheduler.ended[COMPLETED] + inline,
        failed=scheduler.ended[FAILED],
        cancelled=scheduler.ended[CANCELLED],
        dropped=scheduler.ended[DROPPED],
        pending_nodes=scheduler.budget.nodes,
        pending_bytes=scheduler.budget.bytes,
        set_aside=len(scheduler.aside.nodes),
        copies=runtime.copies,
        copied_bytes=runtime.copied_bytes,
        devices={home.device.name: _device_stats(home) for home in runtime.homes},
        waiting_requests=len(scheduler.budget.waiting_requests),
        rejected_requests=scheduler.budget.rejected_requests,
        waiting_calls=len(scheduler.budget.waiting_calls),
        running_calls=len(scheduler.budget.running_calls),
    )


def _device_stats(home: DeviceState) -> DeviceStats:
    extra = home.runtime.async_pool if home is home.runtime.host else home.copy_pool
    pools = [pool for pool in (home.pool, extra) if pool]
    return DeviceStats(
        sum(pool.queue.unstarted + pool.held_back.unstarted for pool in pools), sum(pool.busy_seconds for pool in pools)
    )
