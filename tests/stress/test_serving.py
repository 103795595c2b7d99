"""Calls, streams, batches and requests under cancellation: no wrong value, hang, leaked thread or lost error."""

import contextlib
import itertools
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec._scheduler.invariants import validate
from asyncexec.devices import Cpu
from tests.stress import SCALE, TIMEOUT
from tests.support.checks import lasting_threads
from tests.support.stall import PATIENCE

pytestmark = pytest.mark.timeout(TIMEOUT)

SIZES = [4, 40_000, 300_000]  # ops that run on the caller, short nodes, and fused runs
EXECUTORS = [
    {"workers": 1},
    {"workers": 3, "execution": "queued"},
    {"workers": 2, "max_pending_nodes": 6, "max_pending_bytes": 2**20},
]


class PlannedError(Exception):
    pass


def advance(x):
    return np.sqrt(x * x + 1) - 0.5


def expected(seed, size, steps):
    x = np.full(size, float(seed))
    for _ in range(steps):
        x = advance(x)
    return x.sum()


class Service:
    """Each kind of request calls ``point()`` wherever it could be cancelled, and keeps count of what must balance."""

    def __init__(self):
        self.credit, self.debit = ae.Variable(0), ae.Variable(np.zeros(3, int))
        self.transfers, self.opened, self.closed, self.raised, self.delivered = [], [], [], [], []

    def compute(self, point, seed, size, fails):
        x = ae.asarray(np.full(size, float(seed)))
        for step in range(3):
            point()
            x = advance(x)
            if step == 1:
                assert float(x.sum()) == expected(seed, size, 2)
                point()
                with ae.group(shield=True):
                    self.credit.assign_add(1)
                    point()
                    self.debit.assign_add_at(1, -1)
                    self.transfers.append(seed)
        point()
        if fails:
            self.raised.append(seed)
            raise PlannedError(seed)
        return x.sum()

    def generate(self, point, seed, size, fails):
        self.opened.append(seed)
        try:
            for _ in range(2):
                point()
                yield self.compute(point, seed, size, fails)
        finally:
            self.closed.append(seed)

    @ae.batched(max_batch_size=5)
    def together(self, items):
        sums = []
        for point, seed, size, fails in items:
            point()
            if fails:
                raise PlannedError(seed)
            sums.append(advance(advance(advance(ae.asarray(np.full(size, float(seed)))))).sum())
        return sums

    async def call(self, *arguments):
        return await ae.to_thread(self.compute, *arguments)

    async def nested(self, *arguments):
        return await ae.to_thread(anyio.run, self.call, *arguments)

    async def stream(self, point, *arguments):
        async with ae.stream(self.generate, point, *arguments) as values:
            async for value in values:
                point()
                last = value
                if arguments[0] % 2:
                    break
                await anyio.lowlevel.checkpoint()
        return last

    async def batch(self, *arguments):
        return await self.together(arguments)

    async def batch_in_call(self, *arguments):
        return await ae.to_thread(self.together.sync, arguments)

    @contextlib.contextmanager
    def checking(self, seed, size, fails):
        """Gives a function to call with the result."""

        def check(result):
            assert not fails and result == expected(seed, size, 3)

        try:
            yield check
        except PlannedError as error:
            assert fails and error.args == (seed,)
            self.delivered.append(seed)
        except TimeoutError:
            pass


KINDS = ["call", "nested", "stream", "batch", "batch_in_call"]


@contextlib.contextmanager
def checked_service(caplog, workers, **options):
    threads = set(threading.enumerate())
    with ae.Executor([Cpu(workers)], **options) as executor:
        service = Service()
        yield executor, service
        ae.sync.drain(PATIENCE)
        ae.sync.drain(PATIENCE)  # a call that was cancelled may have begun another before it noticed
        assert int(service.credit) == -int(service.debit[1]) == len(service.transfers)
        assert sorted(service.opened) == sorted(service.closed)
        runtime = executor._runtime
        runtime.call(lambda: validate(runtime.scheduler))
        budget = runtime.scheduler.budget
        assert not (budget.calls or budget.waiting_calls or budget.running_calls or budget.waiting_requests)
    assert lasting_threads() <= threads
    logged = [record.exc_info[1] for record in caplog.records if record.exc_info]
    assert all(type(error) is PlannedError for error in logged), caplog.text
    assert set(service.raised) <= {*service.delivered, *(error.args[0] for error in logged)}


async def cancel_at(chosen, serve, arguments, check):
    """Serve one request, and cancel it at its point of that number. False if it has no such point."""
    points, loop_thread = itertools.count(), threading.get_ident()
    reached, left = threading.Event(), threading.Event()

    def point():
        if next(points) == chosen:
            reached.set()
            if threading.get_ident() == loop_thread:
                tasks.cancel_scope.cancel()
            elif arguments[1] != SIZES[1]:  # else the cancellation races with the code that follows
                assert left.wait(PATIENCE)

    async def watch():
        while not reached.is_set():
            await anyio.sleep(0.0005)
        tasks.cancel_scope.cancel()

    errors = []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        try:
            async with ae.request():
                check(await serve(point, *arguments))
        except PlannedError as error:
            errors.append(error)
        tasks.cancel_scope.cancel()
    left.set()
    if errors:
        raise errors[0]
    return reached.is_set()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("kind", KINDS)
def test_cancellation_at_every_point(caplog, backend, kind):
    seeds = itertools.count()

    async def sweep(service):
        for size, fails in itertools.product(SIZES[:2], [False, True]):
            for chosen in itertools.count():
                arguments, has_more = (next(seeds), size, fails), False
                with service.checking(*arguments) as check:
                    has_more = await cancel_at(chosen, getattr(service, kind), arguments, check)
                if not has_more:
                    break
                await ae.drain()

    with checked_service(caplog, workers=1) as (_, service):
        anyio.run(sweep, service, backend=backend)
    assert next(seeds) >= 6


@pytest.mark.parametrize("options", EXECUTORS, ids=repr)
def test_loops_and_threads_with_random_timeouts(caplog, options):
    seeds, answered = itertools.count(), []

    def draw(choices):
        limits = {
            "timeout": choices.choice([PATIENCE, 10 ** choices.uniform(-4, -1)]),
            "priority": choices.choice([0, 0, 1]),
        }
        return limits, (next(seeds), choices.choice(SIZES), choices.random() < 0.2)

    async def client(service, choices):
        for _ in range(25 * SCALE):
            limits, arguments = draw(choices)
            with service.checking(*arguments) as check:
                async with ae.request(**limits):
                    check(await getattr(service, choices.choice(KINDS))(int, *arguments))
                    answered.append(1)

    async def clients(service, name):
        async with anyio.create_task_group() as tasks:
            for number in range(4):
                tasks.start_soon(client, service, random.Random(f"{name} {number}"))

    def caller(executor, service, name):
        with executor.activate():
            if name != "thread":
                return anyio.run(clients, service, name, backend=name)
            choices = random.Random(0)
            for _ in range(25 * SCALE):
                limits, arguments = draw(choices)
                with service.checking(*arguments) as check, ae.sync.request(**limits):
                    check(service.compute(int, *arguments).resolve())
                    check(service.together.sync((int, *arguments)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with checked_service(caplog, **options) as (executor, service), ThreadPoolExecutor(3) as threads:
            for future in [threads.submit(caller, executor, service, name) for name in ("asyncio", "trio", "thread")]:
                future.result()
    finally:
        sys.setswitchinterval(interval)
    assert len(answered) > 10 * SCALE
