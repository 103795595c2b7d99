"""What requests that share an executor must be able to rely on."""

import asyncio
import time

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.cases import WORKERS, RequestError, counted, growth, stalled


@pytest.fixture(autouse=True)
def executor():
    with ae.Executor([Cpu(workers=WORKERS)]) as executor:
        yield executor


class TestRequests:
    def test_a_handle_that_another_request_awaits_survives_the_timeout_of_its_group(self):
        async def main():
            cache, made, deadline = {}, asyncio.Event(), asyncio.timeout(None)

            async def first(source):
                async with deadline:
                    with ae.group():
                        cache["weights"] = source + 1
                        made.set()
                        await cache["weights"]

            async def second():
                with ae.group():
                    return await cache["weights"]

            with stalled(np.zeros(3)) as source:
                maker = asyncio.create_task(first(source))
                await made.wait()
                user = asyncio.create_task(second())
                for _ in range(20):
                    await asyncio.sleep(0)
                deadline.reschedule(0)
                with pytest.raises(TimeoutError):
                    await maker
            return await asyncio.wait_for(user, 5)

        assert asyncio.run(main()).tolist() == [1, 1, 1]

    def test_a_timeout_ends_a_loop_of_small_awaited_ops(self):
        async def main():
            x, give_up = ae.asarray(np.ones(4)), time.monotonic() + 2
            async with asyncio.timeout(0.01):
                while time.monotonic() < give_up:
                    await (x + x)

        with pytest.raises(TimeoutError):
            asyncio.run(main())

    def test_a_timeout_ends_a_loop_that_awaits_only_throttle(self):
        async def main():
            give_up = time.monotonic() + 2
            async with asyncio.timeout(0.01):
                while time.monotonic() < give_up:
                    await ae.throttle()

        with pytest.raises(TimeoutError):
            asyncio.run(main())

    def test_the_copy_of_a_result_to_the_host_keeps_the_priority_of_its_group(self):
        with ae.Executor([Cpu(workers=1), Emulated(copy_seconds=0.03)]) as executor:
            with ae.group(priority=1):
                urgent = ae.asarray(np.ones(2), device="GPU:0") + 1
                ae.sync.wait(urgent, timeout=5)
            background = [ae.asarray(np.ones(2), device="GPU:0") for _ in range(60)]
            with ae.group(priority=1):
                assert urgent.resolve(8).tolist() == [2, 2]
            went_first = sum(handle.done() for handle in background)
            executor.close(cancel=True)
        assert went_first < 30

    def test_many_distinct_priorities_take_linear_time(self):
        def serve(n):
            with stalled(np.zeros(2)) as source:
                results = []
                for i in range(n):
                    with ae.group(priority=i):
                        results.append(source + 1)
            ae.sync.drain(12)

        assert growth(serve, 2000) < 25

    def test_to_thread_may_block_inside_no_blocking(self):
        async def main():
            with stalled(np.zeros(3)) as pending, ae.no_blocking():
                with pytest.raises(TimeoutError):
                    await asyncio.to_thread(pending.resolve, 0.05)
                with pytest.raises(ae.WouldBlockError):
                    pending.resolve(0.05)

        asyncio.run(main())

    def test_group_as_the_decorator_of_an_async_def_works_or_is_refused(self):
        calls = []

        async def handler(source):
            counted(calls)(source)
            await asyncio.sleep(0)
            raise RequestError

        try:
            handler = ae.group()(handler)
        except TypeError:
            return
        with stalled(np.zeros(3)) as source, pytest.raises(RequestError):
            asyncio.run(handler(source))
        ae.sync.drain(5)
        assert calls == []
