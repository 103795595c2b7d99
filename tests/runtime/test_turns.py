import asyncio
import threading

import pytest
import trio

import asyncexec as ae
from asyncexec.devices import Cpu


@pytest.fixture
def order(use_executor, stall):
    """The order in which ``note`` kernels ran, on one worker that is stalled at first."""
    use_executor([Cpu(1)])
    stall()

    class Order(list):
        def note(self, label, *inputs):
            return ae.submit(lambda *_: self.append(label) or 0, *inputs)

        def finish(self):
            stall.release()
            ae.sync.drain()
            return " ".join(self)

    return Order()


def test_higher_priority_runs_first_and_is_lent(order):
    order.note("plain")
    with ae.group(priority=-1):
        order.note("low")
        needed = order.note("needed2", order.note("needed1"))
    with ae.group(priority=1):
        order.note("middle")
    with ae.group(priority=2):
        order.note("high", needed)
    assert order.finish() == "needed1 needed2 high middle plain low"


async def request(order, name, count):
    for number in range(count):
        order.note(f"{name}{number}")


async def test_asyncio_tasks_take_turns(order):
    await asyncio.gather(request(order, "a", 4), request(order, "b", 2))
    assert order.finish() == "a0 b0 a1 b1 a2 a3"


def test_trio_tasks_take_turns(order):
    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(request, order, "b", 2)
            await request(order, "a", 4)

    trio.run(main)
    assert order.finish() == "a0 b0 a1 b1 a2 a3"


def test_threads_take_turns_even_with_chains(order):
    def chain(name, length):
        last = ae.asarray(0)
        for number in range(length):
            last = order.note(f"{name}{number}", last)

    chain("a", 4)
    thread = threading.Thread(target=chain, args=("b", 2))
    thread.start()
    thread.join()
    assert order.finish() == "a0 b0 a1 b1 a2 a3"


async def test_short_lived_tasks_each_get_a_turn(order):
    """A finished task's address is soon reused, which must not merge two callers."""
    for name in "abc":
        await asyncio.create_task(request(order, name, 2))
    assert order.finish() == "a0 b0 c0 a1 b1 c1"
