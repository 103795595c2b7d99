"""A signal handler's exception, at each point in turn: later callers are served, and nothing is left pending."""

import contextvars
import types

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._runtime import suspend
from asyncexec.devices import Cpu
from tests.support.interruptions import both_kinds, each_point
from tests.support.stall import PATIENCE
from tests.support.tasks import until

double = ae.batched(lambda rows: [row * 2 for row in rows])
late_double = ae.batched(lambda rows: [row * 2 for row in rows], max_delay=0.001, key=len, cost=len, max_batch_cost=9)
opened, closed = [], []


def count():
    opened.append(1)
    try:
        yield from range(5)
    finally:
        closed.append(1)


async def call():
    assert await ae.to_thread(lambda x: x + 1, ae.asarray(1)) == 2


async def stream():
    async with ae.stream(count) as values:
        assert [await anext(values), await anext(values)] == [0, 1]


async def batch():
    assert (await double(np.ones(2))).tolist() == [2, 2]


async def blocking_batch():
    assert late_double.sync([1], PATIENCE) == [1, 1]


async def request():
    async with ae.request():
        await ae.to_thread(int)


async def blocking_request():
    def handle():
        with ae.sync.request(timeout=600):
            assert int(ae.asarray(1) + 1) == 2

    contextvars.copy_context().run(handle)


@pytest.fixture(autouse=True)
def spared_callback(monkeypatch):
    """The loop itself calls this one, so an exception in it never reaches the block."""
    spared = types.FunctionType(suspend._set_unless_cancelled.__code__, {"__name__": "asyncio"})
    monkeypatch.setattr(suspend, "_set_unless_cancelled", spared)


@both_kinds
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("action", [call, stream, batch, blocking_batch, request, blocking_request])
def test_an_interruption_at_each_point(run, use_executor, caplog, error_type, action):
    executor = use_executor([Cpu(1)])

    def is_at_rest():
        stats = executor.stats()
        return not (stats.running_calls or stats.waiting_calls or stats.waiting_requests) and opened == closed

    @run
    async def main():
        await action()
        for point in each_point(error_type):
            with point:
                await action()
            await action()
            await ae.drain()
            await until(is_at_rest)

    assert not caplog.records
