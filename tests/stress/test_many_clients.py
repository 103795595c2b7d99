"""Threads, asyncio loops and trio share one executor, while kernels and copies fail, and Ctrl-C comes, at random."""

import asyncio
import concurrent.futures
import contextlib
import gc
import itertools
import logging
import random
import signal
import sys
import threading
import time
import weakref
from collections import Counter

import numpy as np
import pytest
import trio

import asyncexec as ae
from asyncexec._base.thresholds import MIN_DEFERRED_BYTES, MIN_FUSED_ELEMENTS
from asyncexec._devices.emulated import EmulatedDriver
from asyncexec._fusion import builder, machine_code
from asyncexec._fusion.compiler import COMPILER
from asyncexec._scheduler.node import Node, Value
from asyncexec.devices import Cpu, Emulated
from tests.stress import NODES, SCALE, TIMEOUT
from tests.support.checks import check_invariants, lasting_threads

pytestmark = pytest.mark.timeout(TIMEOUT + NODES // 1000)

REQUESTS = 12 * SCALE  # for each of eight clients
MOST_IMPORTED_BLOCKS = 40_000  # however long the run. Importing llvmlite takes some 15,000.
MOST_CACHED_PROGRAMS = 512
SMALL, PUT_OFF, FUSED = 8, MIN_DEFERRED_BYTES // 8, MIN_FUSED_ELEMENTS
TIGHT = {"max_pending_nodes": 300, "max_pending_bytes": 2**21}
# Only on the host alone, and with no device named, do ops take the ready path and get put off.
SETUPS = {"roomy": (True, {"execution": "queued"}), "tight": (True, TIGHT), "host": (False, TIGHT)}


class InjectedError(Exception):
    pass


@ae.op(infer=lambda x: x, pure=True)
def explode(x):
    raise InjectedError


@ae.op(infer=lambda x: x)
def nested_increment(x):
    return (ae.asarray(x, device="CPU:0") + 1).resolve()


@ae.op(infer=lambda x: x)
async def async_increment(x):
    await asyncio.sleep(0)
    return x + 1


class Request:
    """A random chain of calls, with NumPy's answer."""

    def __init__(self, world, rng):
        self.world, self.rng = world, rng
        self.must_fail = self.may_be_cancelled = self.may_lose_a_copy = False

    def build(self):
        rng, shared = self.rng, self.world.shared
        [size] = rng.choices([SMALL, PUT_OFF, FUSED], [94, 3, 3])
        expected = np.full(size, rng.randrange(100), rng.choice([np.int64, np.float64]))
        borrowed = expected.copy()
        self.world.arrays[id(borrowed)] = borrowed
        y = ae.asarray(borrowed, copy=False)
        devices = self.world.devices[:1] if rng.random() < 0.7 else self.world.devices
        self.may_lose_a_copy = len(devices) > 1
        for _ in range(rng.randint(1, 6)):
            with ae.device(rng.choice(devices)):
                for _ in range(rng.randint(1, 20 if size == SMALL else 4)):
                    y, expected = (y * 3 + shared) % 1009, (expected * 3 + 5) % 1009
                y * 2  # never wanted
                y[::2] += 1
                expected[::2] += 1
            with ae.device(devices[0]):
                dice = rng.random()
                if dice < 0.03:
                    y, self.must_fail = explode(y), True
                elif dice < 0.3:
                    y, expected = rng.choice([nested_increment, async_increment])(y), expected + 1
                elif dice < 0.33:
                    self.may_be_cancelled |= y.cancel()
        self.handle, self.expected = y, expected
        self.future = y.future()
        self.world.unended.add(self.future)
        self.future.add_done_callback(self.world.note_end)
        return y

    @contextlib.contextmanager
    def scope(self):
        try:
            with ae.group(self.rng.choice([0, 0, 0, 1, -1])):
                yield
        except (TimeoutError, InjectedError, ae.NodeCancelledError):
            self.may_be_cancelled = True

    def patience(self):
        return 0.0005 if self.rng.random() < 0.1 else TIMEOUT

    def judge(self):
        error = self.future.exception(TIMEOUT)
        if error is None:
            assert not self.must_fail
            np.testing.assert_array_equal(self.future.result(), self.expected)
        elif isinstance(error, ae.NodeCancelledError):
            assert self.may_be_cancelled or self.may_lose_a_copy  # a kept copy is shared, and so is its cancellation
        else:
            assert isinstance(error, InjectedError)
            assert self.must_fail or self.may_lose_a_copy
        return type(error).__name__


class World:
    def __init__(self, devices):
        self.devices = devices
        self.shared = ae.asarray(np.int64(5))
        self.arrays = weakref.WeakValueDictionary()
        self.unended, self.ended_twice = set(), False
        self.needs_more = NODES > 0

    def note_end(self, future):
        if future not in self.unended:
            self.ended_twice = True
        self.unended.discard(future)

    def requests(self, seed):
        rng = random.Random(seed)
        numbers = itertools.takewhile(lambda number: number < REQUESTS or self.needs_more, itertools.count())
        return (Request(self, rng) for _ in numbers)

    def thread_client(self, seed):
        outcomes = Counter()
        for request in self.requests(seed):
            ae.sync.throttle()
            with request.scope():
                request.build().resolve(request.patience())
            outcomes[request.judge()] += 1
        return outcomes

    async def task_client(self, seed, timeout):
        outcomes = Counter()
        for request in self.requests(seed):
            await ae.throttle()
            with request.scope():
                async with timeout(request.patience()):
                    await request.build()
            outcomes[request.judge()] += 1
        return outcomes

    async def asyncio_clients(self, seed):
        return sum(await asyncio.gather(*(self.task_client(seed + n, asyncio.timeout) for n in range(2))), Counter())


@contextlib.asynccontextmanager
async def trio_timeout(seconds):
    with trio.move_on_after(seconds) as scope:
        yield
    if scope.cancelled_caught:
        raise TimeoutError


@pytest.fixture
def rough_conditions(monkeypatch):
    rng, upload = random.Random(0), EmulatedDriver.upload

    def unreliable_upload(self, array):
        if rng.random() < 0.02:
            raise InjectedError
        return upload(self, array)

    monkeypatch.setattr(EmulatedDriver, "upload", unreliable_upload)
    # Lost failures are expected here, and a captured log record would keep their tracebacks.
    monkeypatch.setattr(logging.getLogger("asyncexec"), "disabled", True)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def compute_until_ctrl_c(rng, device):
    """On the main thread. Each step happens whole or not at all, so the handles keep to their count."""
    size = rng.choice([SMALL, SMALL, PUT_OFF, FUSED])
    state, total = (ae.asarray(np.zeros(size), device=device), 0), ae.asarray(np.zeros(size), device=device)
    armed = True

    def interrupt(*_):
        if armed:
            raise KeyboardInterrupt

    # Python ignores an interrupt inside a finaliser, so the loop has an end of its own.
    handler, hook, sys.unraisablehook = signal.signal(signal.SIGINT, interrupt), sys.unraisablehook, lambda _: None
    go = threading.Lock()
    go.acquire()

    def press():
        with go:
            time.sleep(rng.uniform(0, 0.005))
            signal.raise_signal(signal.SIGINT)

    keyboard = threading.Thread(target=press)
    keyboard.start()
    try:
        go.release()
        for _ in range(100):
            state = (state[0] + 1, state[1] + 1)
            total += state[0] * 2 - 1
        armed = False
    except KeyboardInterrupt:
        armed = False
    keyboard.join()
    signal.signal(signal.SIGINT, handler)
    sys.unraisablehook = hook
    assert np.unique(state[0].resolve(TIMEOUT)).tolist() == [state[1]]
    assert np.unique(total.resolve(TIMEOUT)).tolist() in ([state[1] ** 2], [(state[1] - 1) ** 2])


def live_records():
    gc.collect()
    return sum(type(obj) in (Node, Value) for obj in gc.get_objects())


def is_cached_program(item):
    return type(item[0]) is tuple and type(item[1]) is builder._Entry


def blocks_outside_caches():
    """Fused programs take hundreds of blocks each, and tens of millions of nodes to fill their caches."""
    COMPILER.wait()
    for obj in gc.get_objects():  # compiled, the caches have no names
        if type(obj) is dict and obj and all(map(is_cached_program, obj.copy().items())):
            assert len(obj) < 2 * MOST_CACHED_PROGRAMS  # threads that add at once can pass the limit a little
            obj.clear()
    while COMPILER._kept:
        COMPILER._kept.popleft().reset()
    gc.collect()
    machine_code.free_unused()
    return sys.getallocatedblocks()


@pytest.mark.parametrize(("has_devices", "options"), SETUPS.values(), ids=SETUPS)
def test_many_clients(use_executor, rough_conditions, has_devices, options):
    threads, records, blocks = set(threading.enumerate()), live_records(), blocks_outside_caches()
    others = [Cpu(1), Emulated(copy_seconds=0.0002), Emulated()] if has_devices else []
    executor = use_executor([Cpu(2), *others], **options)
    world, rng = World(["CPU:0", "CPU:1", "GPU:0", "GPU:1"] if has_devices else [None]), random.Random(0)
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        clients = [
            *(pool.submit(world.thread_client, seed) for seed in (10, 20)),
            *(pool.submit(asyncio.run, world.asyncio_clients(seed)) for seed in (30, 40)),
            *(pool.submit(trio.run, world.task_client, seed, trio_timeout) for seed in (50, 60)),
        ]
        while concurrent.futures.wait(clients, timeout=0.05).not_done:
            compute_until_ctrl_c(rng, world.devices[0])
            check_invariants(executor)
            world.needs_more = executor.stats().submitted < NODES / len(SETUPS)
        outcomes = sum((client.result() for client in clients), Counter())
    executor.close()
    stats = executor.stats()
    print(f"{stats.submitted} nodes: {stats.failed} failed, {stats.cancelled} cancelled; requests: {dict(outcomes)}")

    assert outcomes.total() >= 8 * REQUESTS
    assert outcomes["NoneType"] > outcomes.total() / 3
    assert not world.unended and not world.ended_twice
    assert stats.submitted == stats.completed + stats.failed + stats.cancelled + stats.dropped
    assert (stats.pending_nodes, stats.pending_bytes) == (0, 0)
    assert lasting_threads() <= threads
    del world.shared
    assert live_records() <= records
    assert not list(world.arrays.values())  # not its length, which counts an entry whose removal a Ctrl-C cut short
    cached = sys.getallocatedblocks() - blocks_outside_caches()
    left = sys.getallocatedblocks() - blocks
    print(f"{left} more allocated blocks than before, and {cached} in caches")
    assert left < MOST_IMPORTED_BLOCKS
