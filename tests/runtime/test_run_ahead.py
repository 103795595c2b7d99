"""Code that can be cancelled stays close to its workers, so that what it leaves set aside is little."""

import asyncio
import threading

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._runtime import run_ahead
from asyncexec.devices import Cpu

increment = ae.op(lambda x: x + 1, infer=lambda x: x, pure=True)


@pytest.fixture
def one_worker(use_executor, monkeypatch):
    monkeypatch.setattr(run_ahead, "_PATIENCE_SECONDS", 30)
    return use_executor([Cpu(1)])


@pytest.mark.parametrize(
    ("size", "step", "most"),
    [(4, np.negative, 512), (2**21, np.negative, 64), (2**23, np.sort, 4), (4, increment, 32)],
    ids=["small", "fusable", "very large", "unknown"],
)
async def test_a_call_pauses_once_it_is_a_window_ahead(one_worker, stall, size, step, most):
    results = [stall(np.zeros(size, np.int8))]

    def loop():
        for _ in range(2000):
            results.append(step(results[-1]))

    async with asyncio.TaskGroup() as tasks:
        call = tasks.create_task(ae.to_thread(loop))
        while len(results) <= most:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.05)
        call.cancel()
    while one_worker.stats().running_calls:
        await asyncio.sleep(0.001)
    assert len(results) - 1 == one_worker.stats().set_aside == most


def test_an_assignment_in_a_blocking_request_either_counts_or_raises(one_worker, stall):
    variable, source, count = ae.Variable(np.zeros(4)), stall(), 0
    with pytest.raises(TimeoutError), ae.sync.request(timeout=0.3):
        for _ in range(2000):
            variable.assign_add(source)
            count += 1
    stall.release()
    assert count <= 256 and variable.read().tolist() == [count] * 4


async def test_calls_that_a_cancellation_simply_ends_are_not_held_back(one_worker, stall):
    source = stall()
    handles = await ae.to_thread(lambda: len([ae.submit(np.copy, source) for _ in range(600)]))
    assert handles == 600


async def test_a_kernel_that_waits_for_the_call_does_not_hang_it(one_worker, monkeypatch):
    monkeypatch.setattr(run_ahead, "_PATIENCE_SECONDS", 0.01)
    gate = threading.Event()

    def enqueue_then_open():
        x = ae.op(lambda: np.full(2, gate.wait(30) * 1.0))()
        for _ in range(300):
            x = increment(x)
        gate.set()
        return x

    assert (await ae.to_thread(enqueue_then_open)).tolist() == [301, 301]
