import asyncio
import contextvars
import threading
import time

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.cases import counted
from tests.support.stall import PATIENCE
from tests.support.tasks import outcome, start, until

pytestmark = pytest.mark.usefixtures("executor")


@pytest.mark.parametrize("request_", [ae.request, ae.sync.request])
def test_bad_arguments_are_refused_at_the_call(request_):
    for name in ("timeout", "max_wait"):
        for value, error in [(-1, ValueError), (float("nan"), ValueError), ("1", TypeError)]:
            with pytest.raises(error, match=name):
                request_(**{name: value})
    with pytest.raises(TypeError, match="priority"):
        request_(priority="high")


def test_a_timeout_stops_the_requests_ops_and_calls(run, stall):
    source, calls = stall(), []

    def forever():
        give_up = time.monotonic() + PATIENCE
        while time.monotonic() < give_up:
            ae.check_cancelled()
        calls.append("ran on")

    @run
    async def main():
        with pytest.raises(TimeoutError, match="request timed out") as caught:
            async with ae.request(timeout=0.05):
                counted(calls)(source)
                await ae.to_thread(forever)
        assert not isinstance(caught.value, ae.OverloadError)
        stall.release()
        await ae.drain()

    assert calls == []


def test_admission_waits_for_room_by_priority_and_for_at_most_max_wait(run, use_executor, stall):
    executor = use_executor(max_pending_nodes=2)
    stall()
    admitted, outcomes = [], {}

    async def handle(name, **options):
        async with ae.request(**options) as request:
            admitted.append(name)
        return request.queued_seconds

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            for name, priority in zip("abcd", [0, 0, 1, 0], strict=True):
                scope = await start(tasks, handle(name, priority=priority), outcomes, name)
            scope.cancel()
            for options in ({"max_wait": 0}, {"max_wait": 0.02}, {"timeout": 0.02}):
                assert type(await outcome(handle("refused", **options))) is ae.OverloadError
            stats = executor.stats()
            assert (stats.waiting_requests, stats.rejected_requests) == (3, 3)
            stall.release()

    assert admitted == list("cab"), outcomes
    assert min(outcomes.values()) >= 0.03
    assert executor.stats().waiting_requests == 0
    assert issubclass(ae.OverloadError, ae.Error) and issubclass(ae.OverloadError, TimeoutError)


async def test_calls_that_have_not_begun_hold_back_admission(use_executor, gate):
    use_executor([Cpu(1)], max_pending_nodes=4)
    calls = asyncio.gather(*(ae.to_thread(gate) for _ in range(3)))
    await until(gate.reached.is_set)
    with pytest.raises(ae.OverloadError):
        async with ae.request(max_wait=0):
            pass
    gate.open()
    async with ae.request():
        await calls


async def test_a_request_is_refused_if_the_work_ahead_would_use_up_its_timeout(use_executor, gate):
    use_executor([Cpu(1)])

    async def handle(work, idle=None, **options):
        async with ae.request(**options):
            await (idle.wait() if idle else ae.to_thread(work))

    await handle(lambda: time.sleep(0.1))
    idle = asyncio.Event()
    async with anyio.create_task_group() as tasks:
        for _ in range(100):
            tasks.start_soon(handle, None, idle)
        await anyio.wait_all_tasks_blocked()
        await handle(lambda: time.sleep(0.1), timeout=5)  # those that wait for something else are in nobody's way
        for _ in range(100):
            tasks.start_soon(handle, gate)
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(ae.OverloadError, match="work ahead"):
            await handle(int, timeout=5)
        await start(tasks, handle(int, timeout=5, priority=1))
        await start(tasks, handle(int, timeout=600))
        idle.set()
        gate.open()


async def test_the_oldest_request_goes_first_but_for_short_nodes(use_executor, stall):
    use_executor([Cpu(1)], execution="queued")
    stall()
    order, small = [], []

    async def handle(name):
        async with ae.request():
            last = ae.asarray(0)
            for number in range(3):
                last = ae.submit(lambda _, label=f"{name}{number}": order.append((label, small[0].done())) or 0, last)

    for name in "abc":
        await asyncio.create_task(handle(name))
    async with ae.request():
        small.append(ae.asarray(1) + 1)
    stall.release()
    await ae.drain()
    assert " ".join(label for label, _ in order) == "a0 a1 a2 b0 b1 b2 c0 c1 c2"
    assert all(small_was_done for _, small_was_done in order[1:])


async def test_busy_seconds_counts_calls_and_a_share_of_batches_but_no_other_waits():
    nap = ae.batched(lambda batch: time.sleep(0.02) or batch)
    async with ae.request() as outer:
        async with ae.request() as inner:
            await asyncio.sleep(0.01)
            assert inner.busy_seconds == 0
            await ae.to_thread(time.sleep, 0.02)
        await nap(0)
    assert inner.busy_seconds >= 0.02 and outer.busy_seconds >= inner.busy_seconds + 0.02
    assert outer.queued_seconds >= inner.queued_seconds > 0


async def test_busy_seconds_counts_the_requests_own_kernels():
    async with ae.request() as idle:
        pass
    async with ae.request() as request:
        await ae.submit(lambda: time.sleep(0.02) or 0)
    assert request.busy_seconds >= 0.02 and idle.busy_seconds == 0


def test_after_a_blocking_requests_timeout_each_op_and_wait_raises(stall):
    source, x, variable, calls = stall(), ae.asarray(1), ae.Variable(0), []
    threads = threading.active_count()
    with pytest.raises(TimeoutError), ae.sync.request(timeout=0.05):
        counted(calls)(source)
        for attempt in (source.resolve, lambda: x + 1, lambda: variable.assign_add(1), ae.check_cancelled):
            with pytest.raises(TimeoutError, match="request timed out"):
                attempt()
        with ae.group(shield=True):
            variable.assign_add(10)
        with ae.sync.request(timeout=600):
            ae.sync.wait(x)
    assert int(x + variable) == 11 and threading.active_count() <= threads
    stall.release()
    ae.sync.drain()
    assert calls == []


def test_a_blocking_request_is_admitted_or_refused(use_executor, stall):
    use_executor(max_pending_nodes=2)
    stall()
    with pytest.raises(ae.OverloadError), ae.sync.request(max_wait=0.01):
        pass
    stall.release()
    with ae.sync.request(timeout=600) as request:
        assert int(ae.asarray(np.ones(3)).sum()) == 3
    with pytest.raises(RuntimeError, match="only once"), request:
        pass


def test_a_plain_with_says_what_to_use(executor):
    with pytest.raises(TypeError, match=r"ae\.sync\.request"), ae.request():
        pass


async def test_a_mid_sized_op_of_a_new_request_goes_before_those_of_an_older_large_one(use_executor, stall):
    use_executor([Cpu(1)])
    x, enqueued, small = ae.asarray(np.ones(700_000)), asyncio.Event(), []

    async def large():
        async with ae.request():
            await ae.submit(lambda: time.sleep(0.01) or 0)  # after which it is no longer small
            stall()
            seen = [ae.submit(lambda: small[0].done()) for _ in range(3)]
            enqueued.set()
            return await ae.gather(*seen)

    older = asyncio.create_task(large())
    await asyncio.wait_for(enqueued.wait(), PATIENCE)
    async with ae.request():
        small.append(x.sum())
        stall.release()
        assert all(await older)


async def test_costs_are_learnt_for_each_name(use_executor, gate):
    use_executor([Cpu(1)])

    async def handle(name, work, **options):
        async with ae.request(name=name, **options):
            await ae.to_thread(work)

    await handle("large", lambda: time.sleep(0.3))
    await handle("small", int)
    async with anyio.create_task_group() as tasks:
        for _ in range(100):
            tasks.start_soon(handle, "large", gate)
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(ae.OverloadError):
            await handle("large", int, timeout=10)
        await handle("small", int, timeout=10)
        gate.open()
    with pytest.raises(TypeError, match="name"):
        ae.request(name=3)


async def test_a_request_that_is_left_in_another_context_raises():
    request = ae.request(timeout=600)
    await asyncio.create_task(request.__aenter__())
    with pytest.raises(RuntimeError, match="one context and left in another"):
        await request.__aexit__(None, None, None)
    blocking = ae.sync.request(timeout=600)
    contextvars.copy_context().run(blocking.__enter__)
    with pytest.raises(RuntimeError, match="one context and left in another"):
        contextvars.copy_context().run(blocking.__exit__, None, None, None)


def test_a_timeout_cancels_the_calls_of_a_task_group(run):
    stopped = []

    def forever():
        give_up = time.monotonic() + PATIENCE
        with pytest.raises(ae.Cancelled):
            while time.monotonic() < give_up:
                ae.check_cancelled()
        stopped.append(1)

    @run
    async def main():
        with pytest.raises(TimeoutError):
            async with ae.request(timeout=0.3), anyio.create_task_group() as tasks:
                tasks.start_soon(ae.to_thread, forever)
                tasks.start_soon(ae.to_thread, forever)
        await ae.drain()

    assert stopped == [1, 1]


async def test_a_request_inside_one_that_has_done_no_work_sheds_load_too(use_executor, gate):
    """As when a route has a timeout of its own, under middleware that has none."""
    use_executor([Cpu(1)])

    async def handle(work, first=None, **options):
        async with ae.request():
            if first is not None:
                with ae.group(priority=1):
                    await ae.to_thread(first)
            async with ae.request(**options):
                await (ae.to_thread(work) if work else asyncio.sleep(0))

    await handle(lambda: time.sleep(0.3))
    async with anyio.create_task_group() as tasks:
        for _ in range(100):
            tasks.start_soon(handle, gate)
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(ae.OverloadError):
            await handle(None, timeout=10)
        await handle(None, first=int, timeout=10)
        gate.open()
