"""Time and memory for each node, waiter, group, priority and view, as their number grows ten or a hundred times.

Every node waits behind one stalled kernel, so that all are pending at once and none runs on the caller. Each
measurement has a process of its own, with the cycle collector on. The small size is the median of several.
"""

import asyncio
import contextlib
import gc
import statistics
import threading
import time

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.memory import in_fresh_process, resident_bytes
from tests.benchmarks.timing import Row, show

SMALL, LARGE = 10_000, 1_000_000
WAITERS = 10_000
FLAT = 1.5


class Meter:
    """Seconds since it was made, those of them spent in the collector, and the bytes held at ``note_memory``."""

    def __init__(self):
        self.collecting = 0.0
        self._idle = resident_bytes()
        gc.callbacks.append(self._on_collection)
        self.restart()

    def _on_collection(self, phase, info):
        self.collecting += time.perf_counter() * (1 if phase == "stop" else -1)

    def restart(self):
        self.collecting, self._start = 0.0, time.perf_counter()

    def note_memory(self, pending=None):
        nodes = ae.current_executor().stats().pending_nodes
        assert pending is None or nodes == pending + 1  # and the stalled one
        self.bytes = resident_bytes() - self._idle

    def stop(self):
        self.seconds = time.perf_counter() - self._start
        gc.callbacks.remove(self._on_collection)


def add_ones(x, count):
    for _ in range(count):
        x = x + 1
    return x


def chain(x, count, meter, release):
    last = add_ones(x, count)
    meter.note_memory(count)
    release()
    assert last.resolve()[0] == count


def fan_out(x, count, meter, release):
    results = [x + 1 for _ in range(count)]
    meter.note_memory(count)
    release()
    ae.sync.drain()
    assert results[-1].resolve()[0] == 1


def wait_together(tasks, count, meter, release):
    async def main():
        waiting = [asyncio.create_task(task) for task in tasks]
        await asyncio.sleep(0)  # each of them runs up to its wait
        meter.note_memory(count)
        release()
        return [(await task)[0] for task in waiting]

    return asyncio.run(main())


def waiters_on_chains(x, count, meter, release):
    async def request():
        return await add_ones(x, count // WAITERS)

    assert wait_together((request() for _ in range(WAITERS)), count, meter, release) == [count // WAITERS] * WAITERS


def waiters_on_one(x, count, meter, release):
    async def request():
        return await x

    assert wait_together((request() for _ in range(count)), 0, meter, release) == [0] * count


def cancelled_group(x, count, meter, release):
    with contextlib.suppress(TimeoutError), ae.group():
        # Each one is held: a node that nobody can reach would be dropped, not set aside.
        results = [x := x + 1 for _ in range(count)]
        meter.note_memory(count)
        meter.restart()
        raise TimeoutError
    assert ae.current_executor().stats().pending_nodes <= 1
    return results  # freeing them is no part of the cancellation


def in_groups(x, priorities, meter, release):
    results = []
    for priority in priorities:
        with ae.group(priority=priority):
            results.append(x + 1)
    meter.note_memory(len(results))
    release()
    ae.sync.drain()
    assert results[-1].resolve()[0] == 1


def many_groups(x, count, meter, release):
    in_groups(x, [0] * count, meter, release)


def many_priorities(x, count, meter, release):
    in_groups(x, (position * 7919 % count for position in range(count)), meter, release)


def many_views(x, count, meter, release):
    """Views of a pending array, all of which a write then changes."""
    views = [x[position % 8 :] for position in range(count)]
    x[-1] = 1
    meter.note_memory()
    release()
    assert all(view.resolve()[-1] == 1 for view in views)


def measure(scenario, count):
    """Seconds, the collector's seconds, and bytes, each divided by ``count``."""
    released = threading.Event()

    def stall(x):
        released.wait()
        return x

    with ae.Executor([Cpu()], max_pending_nodes=2 * LARGE):
        try:
            x = ae.op(stall, infer=lambda x: x)(np.zeros(16, np.float32))
            x + 1  # the first call makes the plan, and imports what it needs
            meter = Meter()
            _held = scenario(x, count, meter, released.set)
            meter.stop()
        finally:
            released.set()
    return meter.seconds / count, meter.collecting / count, meter.bytes / count


def compare(title, scenario, unit="node", small=SMALL, large=LARGE, memory=True):
    runs = [in_fresh_process(measure, scenario, small) for _ in range(2)]
    many = in_fresh_process(measure, scenario, large)
    runs += [in_fresh_process(measure, scenario, small) for _ in range(2)]  # on both sides, in case the machine drifts
    few = [statistics.median(column) for column in zip(*runs, strict=True)]
    times = show({f"at {small:,}:": few[0], f"at {large:,}:": many[0]})
    detail = f"{times}; {few[1] / few[0]:.0%} and {many[1] / many[0]:.0%} of it in the cycle collector"
    growth = f"times that at {small:,}"
    yield Row(f"{title}: time for each {unit}", many[0] / few[0], growth, detail, at_most=FLAT)
    if memory:
        detail = f"at {small:,}: {few[2]:.0f} B, at {large:,}: {many[2]:.0f} B"
        yield Row(f"{title}: memory for each {unit}", many[2] / few[2], growth, detail, at_most=FLAT)


def run():
    for small, large in [(SMALL, 10 * SMALL), (10 * SMALL, LARGE), (SMALL, LARGE)]:
        yield from compare(f"A chain of {large:,}", chain, small=small, large=large)
        yield from compare(f"A fan-out of {large:,}", fan_out, small=small, large=large)
    # A waiter's own cost is spread over more nodes at the large size, which flatters this row. The next isolates it.
    yield from compare(f"{WAITERS:,} waiters, each on its own chain", waiters_on_chains)
    yield from compare("Waiters on one handle", waiters_on_one, "waiter", WAITERS, 10 * WAITERS)
    yield from compare("Cancelling a group", cancelled_group, large=20 * SMALL, memory=False)
    yield from compare("Groups of one node", many_groups, "group", large=10 * SMALL)
    yield from compare("Groups of distinct priorities", many_priorities, "priority", large=10 * SMALL)
    yield from compare("Views of one array", many_views, "view", large=10 * SMALL)
