"""Closing an executor that has calls."""

import threading
import time

import anyio
import numpy as np
import pytest

import asyncexec as ae
from tests.support.processes import run_script
from tests.support.tasks import start, until


def test_closing_waits_for_a_call_and_lets_it_use_ops(run, executor, gate):
    outcomes = {}

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            await start(tasks, ae.to_thread(lambda: np.sort(ae.asarray(gate(np.ones(300_000)))).sum()), outcomes, 0)
            await until(gate.reached.is_set)
            await start(tasks, executor.aclose(timeout=600), outcomes, 1)
            await anyio.sleep(0.02)
            assert not outcomes
            gate.open()

    assert outcomes == {0: 300_000, 1: None}


def test_after_the_timeout_what_is_left_is_cancelled(run, executor):
    outcomes, running = {}, threading.Event()

    def forever():
        running.set()
        while True:
            ae.check_cancelled()
            time.sleep(0.001)

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            for key in range(5):
                await start(tasks, ae.to_thread(forever), outcomes, key)
            await until(running.is_set)
            await executor.aclose(timeout=0.01)

    assert [type(error) for error in outcomes.values()] == [ae.NodeCancelledError] * 5


def test_a_call_that_does_not_return_is_a_timeout_and_closing_again_waits_for_it(run, executor, gate):
    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            await start(tasks, ae.to_thread(gate), {}, 0)
            await until(gate.reached.is_set)
            with pytest.raises(TimeoutError, match="has not returned"):
                await executor.aclose(timeout=0)
            gate.open()
            await executor.aclose()
            assert not [thread for thread in threading.enumerate() if thread.name == "asyncexec call"]


def test_a_call_that_was_given_up_on_does_not_keep_the_process_alive():
    script = """
import asyncio, threading, asyncexec as ae
async def main():
    running = threading.Event()
    call = asyncio.create_task(ae.to_thread(lambda: running.set() or threading.Event().wait()))
    await asyncio.to_thread(running.wait)
    try:
        ae.current_executor().close(timeout=0)
    except TimeoutError:
        print("gave up")
asyncio.run(main())
"""
    assert run_script(script).stdout == "gave up\n"


async def test_misuse_is_named_and_closes_nothing(executor):
    with pytest.raises(RuntimeError, match="inside to_thread"):
        await ae.to_thread(executor.close)
    with pytest.raises(ValueError, match="timeout"):
        executor.close(timeout=-1)
    assert await ae.to_thread(int) == 0
