"""Kernels and finalisers that call back into the executor."""

import asyncio
import gc
import threading

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.marks import FREE_THREADED


@pytest.fixture
def tight(use_executor):
    return use_executor([Cpu(1)], execution="queued", max_pending_nodes=1, max_pending_bytes=1)


async def awaited(handle):
    return await handle


@pytest.mark.parametrize(
    "wait", [ae.Handle.resolve, lambda h: h.future().result(), lambda h: asyncio.run(awaited(h)), lambda h: h]
)
def test_a_kernel_may_enqueue_and_wait_with_one_worker_and_no_room(tight, wait):
    def countdown(x, depth):
        return x if depth == 0 else wait(ae.submit(countdown, ae.asarray(x) + 1, depth - 1))

    assert ae.submit(countdown, np.zeros(3), 10).resolve(30).tolist() == [10.0] * 3


def test_a_kernel_may_wait_for_a_later_node(use_executor, stall):
    use_executor([Cpu(1)], max_pending_bytes=100)
    later = []
    first = ae.submit(lambda _: later[0].resolve(), stall())
    later.append(ae.submit(np.sum, np.ones(1000)))
    stall.release()
    assert first.resolve(30) == 1000


def test_spare_threads_do_not_raise_the_parallelism_for_good(use_executor, stall):
    use_executor([Cpu(1)])
    ae.submit(lambda: ae.submit(lambda: 1).resolve()).resolve()
    stall()
    with pytest.raises(TimeoutError):
        ae.submit(lambda: 1).resolve(0.05)


def test_an_async_kernel_may_enqueue_and_await_with_no_room(tight):
    async def kernel(x):
        return await (ae.asarray(x) + 1 + 1)

    assert ae.submit(kernel, np.zeros(100)).resolve(30)[0] == 2


def test_a_kernels_calls_are_accepted_while_closing(tight, stall):
    y = ae.submit(lambda: (ae.asarray(stall.kernel(1)) + 1).resolve())
    tight._runtime.begin_close(None)
    stall.release()
    tight.close()
    assert y.item() == 2


@pytest.mark.parametrize("name", ["drain", "throttle", "close"])
def test_waiting_for_itself_is_an_error(executor, name):
    async def in_coroutine():
        await (executor.aclose if name == "close" else getattr(ae, name))()

    for kernel in (executor.close if name == "close" else getattr(ae.sync, name), in_coroutine):
        with pytest.raises(RuntimeError, match=name):
            ae.submit(kernel).resolve(30)


def test_a_finaliser_may_enqueue_at_any_moment(use_executor):
    executor = use_executor(execution="queued", max_pending_nodes=8)
    results, threads = [], set()

    class Finalised:
        def __init__(self, x):
            self.x, self.cycle = x, self

        def __del__(self):
            threads.add(threading.current_thread())
            y = self.x + 1
            y[0] = 5
            results.append(y)
            executor.stats()

    def leave_garbage(is_collected):
        Finalised(x)
        return gc.collect(1) if is_collected else 0  # a worker may else never reach a threshold

    x = ae.asarray(np.ones(2))
    thresholds = gc.get_threshold()
    gc.set_threshold(3, 1, 10**9)
    try:
        for turn in range(300):
            Finalised(x)
            y = x + 1 + 1
            ae.submit(leave_garbage, is_collected=not turn % 10)
    finally:
        ae.sync.drain()
        gc.set_threshold(*thresholds)
    gc.collect()
    gc.disable()  # so far this thread may have won every collection, and now only a worker starts one
    try:
        ae.submit(leave_garbage, is_collected=True).resolve()
    finally:
        gc.enable()
    gc.collect()
    assert [result.tolist() for result in results] == [[5.0, 2.0]] * 601
    assert len(threads) > 1 or FREE_THREADED  # whose collector pays little heed to the thresholds
    assert y.tolist() == [3.0, 3.0]


def test_a_pending_handle_that_a_finaliser_brings_back_does_not_hang(executor, stall):
    saved = []

    class Finalised:
        def __del__(self):
            saved.extend((self.handle, self.handle + 1))

    holder = Finalised()
    holder.cycle, holder.handle = holder, ae.submit(lambda x: x, stall())
    del holder
    gc.collect()
    stall.release()
    assert saved[1].resolve(30)[0] == 2
    try:
        assert saved[0].resolve(30)[0] == 1
        assert (saved[0] * 3).resolve(30)[0] == 3
    except ae.NodeCancelledError:
        assert FREE_THREADED  # where what nothing could reach is freed after its last use


def test_a_finaliser_may_close_the_executor_whose_kernel_it_interrupts(executor):
    class Owner:
        def __del__(self):
            executor.close()

    def kernel():
        owner = Owner()
        owner.cycle = owner
        del owner
        gc.collect()
        return 1

    assert ae.submit(kernel).resolve(30) == 1
    assert "closed" in repr(executor)
