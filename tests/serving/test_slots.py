"""How many calls begin, and which."""

import asyncio
import functools
import queue
import threading
import time

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec._serving import slots
from asyncexec._serving.kinds import Kind
from asyncexec.devices import Cpu
from tests.support.stall import PATIENCE
from tests.support.tasks import start, until

pytestmark = pytest.mark.usefixtures("executor")


class Occupants:
    """Calls of a kind that is known to be long, which never reach an op, and end when the test lets them."""

    def __init__(self):
        self.begun, self.release = [], threading.Event()

    def work(self, seconds=PATIENCE):
        self.begun.append(1)
        self.release.wait(seconds)

    async def occupy(self, tasks, count):
        await ae.to_thread(self.work, 0.3)
        self.begun.clear()
        for _ in range(count):
            tasks.start_soon(ae.to_thread, self.work)
        await until(lambda: len(self.begun) == 2)


@pytest.mark.usefixtures("no_rescue")
def test_short_and_urgent_calls_pass_long_ones_that_never_give_way(run, executor):
    occupants = Occupants()

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            await occupants.occupy(tasks, 20)
            with anyio.fail_after(PATIENCE / 2):
                for number in range(3):  # the first is of an unknown kind
                    assert await ae.to_thread(abs, -number) == number
                with ae.group(priority=1):
                    await ae.to_thread(occupants.work, 0)
            stats = executor.stats()
            assert (stats.running_calls, stats.waiting_calls, len(occupants.begun)) == (2, 18, 3)
            occupants.release.set()


@pytest.mark.usefixtures("no_rescue")
@pytest.mark.parametrize("differs_by", ["size", "closure", "name"])
async def test_one_function_is_told_apart_by_its_arguments_and_its_request(differs_by):
    release, begun = threading.Event(), []

    def work(x, seconds):
        begun.append(1)
        release.wait(seconds)

    async def handle(is_large, seconds):
        x = np.empty(10**6 if is_large and differs_by != "name" else 10)
        async with ae.request(name=str(is_large) if differs_by == "name" else "any"):
            await (
                ae.to_thread(lambda: work(x, seconds)) if differs_by == "closure" else ae.to_thread(work, x, seconds)
            )

    await handle(True, 0.3)
    large = asyncio.gather(*(handle(True, PATIENCE) for _ in range(6)))
    await until(lambda: len(begun) == 3)
    await asyncio.wait_for(handle(False, 0), PATIENCE / 2)
    assert len(begun) == 4
    release.set()
    await large


@pytest.mark.usefixtures("no_rescue")
@pytest.mark.parametrize("urgent", [False, True])
async def test_calls_of_many_kinds_or_priorities_are_bounded_too(executor, urgent):
    occupants = Occupants()

    async def handle(number):
        async with ae.request(name=f"GET /items/{number}", priority=number * urgent):
            await ae.to_thread(occupants.work)

    async with anyio.create_task_group() as tasks:
        await occupants.occupy(tasks, 2)
        for number in range(1, 30):
            await start(tasks, handle(number))
        await asyncio.sleep(0.1)
        assert executor.stats().running_calls == (4 if urgent else 3)
        occupants.release.set()


def test_calls_that_wait_for_one_another_all_begin_in_the_end(run):
    everyone, jobs, taken = threading.Barrier(7, timeout=PATIENCE), queue.Queue(), []

    def poll():
        while not taken:
            time.sleep(0.002)

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            for _ in range(7):
                tasks.start_soon(ae.to_thread, everyone.wait)
        async with anyio.create_task_group() as tasks:
            for function in poll, lambda: taken.append(jobs.get(timeout=PATIENCE)), poll, lambda: jobs.put(1):
                await start(tasks, ae.to_thread(function))

    assert taken == [1]


async def test_blocked_calls_leave_their_slots_to_others_up_to_a_limit(executor, gate, monkeypatch):
    monkeypatch.setattr(slots, "MOST_BLOCKED", 3)
    monkeypatch.setattr(slots, "_TURN_SECONDS", 600)
    calls = asyncio.gather(*(ae.to_thread(gate) for _ in range(10)))
    await until(lambda: executor.stats().running_calls == 5)
    await asyncio.sleep(0.4)
    assert executor.stats().running_calls == 5
    gate.open()
    await calls


async def test_endless_calls_with_no_ops_do_not_starve_one_of_their_own_kind(monkeypatch):
    monkeypatch.setattr(slots, "_TURN_SECONDS", 0.05)
    monkeypatch.setattr(slots, "_BLOCKED_SECONDS", 600)
    done, give_up = [], time.monotonic() + PATIENCE

    def work(is_last):
        while not (done or is_last):
            assert time.monotonic() < give_up
        done.append(1)

    await asyncio.gather(*(ae.to_thread(work, number == 3) for number in range(4)))


@pytest.mark.usefixtures("no_rescue")
def test_the_calls_that_a_running_one_waits_for_share_its_slot(run, use_executor):
    executor, most = use_executor([Cpu(1)]), []

    def leaf():
        most.append(executor.stats().running_calls)

    async def fan_out():
        async with anyio.create_task_group() as tasks:
            for _ in range(30):
                tasks.start_soon(ae.to_thread, leaf)

    run(functools.partial(ae.to_thread, run, fan_out))
    assert len(most) == 30 and max(most) <= 5


@pytest.mark.usefixtures("no_rescue")
async def test_calls_that_wait_for_a_batch_make_room_for_more():
    sizes = ae.batched(lambda batch: [len(batch)] * len(batch), max_batch_size=5, max_delay=PATIENCE)
    assert await asyncio.gather(*(ae.to_thread(sizes.sync, number) for number in range(5))) == [5] * 5


@pytest.mark.usefixtures("no_rescue")
async def test_a_short_calls_ops_go_before_those_of_older_long_calls(use_executor, stall):
    use_executor([Cpu(1)], execution="queued")
    order, enqueued = [], []

    def work(name):
        handles = [ae.submit(lambda: order.append(name) or 0) for _ in range(2)]
        enqueued.append(name)
        return handles

    def long(seconds):
        time.sleep(seconds)
        return work("long") if not seconds else None

    await ae.to_thread(long, 0.5)
    stall()
    older = asyncio.create_task(ae.to_thread(long, 0))
    await until(lambda: enqueued)
    newer = asyncio.create_task(ae.to_thread(work, "short"))
    await until(lambda: len(enqueued) == 2)
    stall.release()
    await asyncio.gather(older, newer)
    assert order == ["short", "short", "long", "long"]


def test_one_slow_call_leaves_a_short_kind_short_and_several_make_it_long():
    kind = Kind()
    kind.learn(0.001, False)
    kind.learn(0.5, False)
    assert kind.seconds < 0.002
    for _ in range(20):
        kind.learn(0.5, False)
    assert kind.seconds > 0.4
