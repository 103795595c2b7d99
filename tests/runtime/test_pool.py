"""The threads of an executor: their number, their failures and their end."""

import asyncio
import gc
import threading

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._runtime.pool import MAX_BLOCKED
from asyncexec.devices import Cpu
from tests.support.cases import script, soon


def test_many_kernels_that_wait_share_a_bounded_number_of_threads():
    total, threads = script("""
        gate, entered = threading.Event(), threading.Semaphore(0)

        def wait_for_model():
            entered.release()
            return model.resolve()

        with ae.Executor([Cpu(workers=2)]):
            model = ae.submit(lambda: int(gate.wait(8)))
            results = [ae.submit(wait_for_model) for _ in range(250)]
            all(entered.acquire(timeout=0.5) for _ in results)
            threads = threading.active_count()
            gate.set()
            report((int(sum(ae.sync.gather(*results, timeout=4))), threads))
    """)
    assert total == 250
    assert threads < 150


def test_the_executor_survives_a_thread_that_fails_to_start():
    during, after = script("""
        start = threading.Thread.start

        def fail_once(thread):
            threading.Thread.start = start
            raise RuntimeError("can't start new thread")

        def nested():
            return ae.submit(lambda: 7).resolve()

        with ae.Executor([Cpu(workers=1)]):
            ae.submit(lambda: 0).resolve(3)
            threading.Thread.start = fail_once
            during = outcome(lambda: int(ae.submit(nested).resolve(3)))
            threading.Thread.start = start
            report((during, outcome(lambda: int(ae.submit(nested).resolve(3)))))
    """)
    assert during in (7, "RuntimeError")
    assert after == 7


def test_sys_exit_in_a_task_of_an_async_kernel_fails_only_that_node():
    during, after = script("""
        async def child():
            sys.exit(3)

        async def kernel():
            return await asyncio.create_task(child())

        async def seven():
            return 7

        during = outcome(lambda: int(ae.submit(kernel).resolve(3)))
        report((during, outcome(lambda: int(ae.submit(seven).resolve(3)))))
    """)
    assert during in ("SystemExit", "RuntimeError")
    assert after == 7


def test_the_callback_of_a_future_can_wait_for_another_future():
    assert (
        script("""
        import queue

        first_gate, second_gate, seen = threading.Event(), threading.Event(), queue.Queue()

        def callback(_):
            future = second.future()
            second_gate.set()
            seen.put(outcome(lambda: int(future.result(3))))

        with ae.Executor([Cpu(workers=2)]):
            first = ae.submit(lambda: first_gate.wait(8))
            second = ae.submit(lambda: 7 * second_gate.wait(8))
            future = first.future()
            future.add_done_callback(callback)
            first_gate.set()
            report(seen.get(timeout=6))
    """)
        == 7
    )


def test_an_executor_that_is_dropped_without_close_ends_its_threads():
    assert (
        script("""
        def use_once():
            with ae.Executor([Cpu(workers=2)]).activate():
                ae.submit(lambda: 1).resolve(3)

        before = threading.active_count()
        for _ in range(10):
            use_once()
        deadline = time.monotonic() + 4
        while threading.active_count() - before > 2 and time.monotonic() < deadline:
            gc.collect()
            time.sleep(0.02)
        report(threading.active_count() - before)
    """)
        <= 2
    )


def fill_with_waiting_kernels(count, then=lambda: 0):
    """Kernels that wait for the returned gate, as many of them running as may."""
    gate, entered = threading.Event(), threading.Semaphore(0)
    model = ae.submit(gate.wait, 30)
    results = [ae.submit(lambda: entered.release() or model.resolve() + then()) for _ in range(count)]
    assert all(entered.acquire(timeout=30) for _ in range(MAX_BLOCKED))
    return gate, results


def test_built_in_ops_run_and_kernels_can_be_cancelled_while_waiting_kernels_crowd_the_pool(use_executor):
    executor = use_executor(execution="queued")
    gate, results = fill_with_waiting_kernels(100)
    assert (ae.asarray([1, 2]) + 1).resolve(30).tolist() == [2, 3]
    assert executor.stats().devices[executor.devices[0].name].queued == 100 - MAX_BLOCKED
    results.pop().cancel()
    gate.set()
    assert sum(ae.sync.gather(*results, timeout=30)) == 99
    assert executor.stats().cancelled == 1


def test_what_waiting_kernels_need_runs_however_many_they_are(executor):
    def countdown(depth):
        return 0 if depth == 0 else ae.submit(countdown, depth - 1).resolve() + 1

    assert countdown(2 * MAX_BLOCKED) == 2 * MAX_BLOCKED
    gate, results = fill_with_waiting_kernels(150, lambda: countdown(2))
    gate.set()
    assert sum(ae.sync.gather(*results, timeout=30)) == 450


@pytest.mark.parametrize("allowed", [0, 1, 2])
def test_an_executor_whose_threads_cannot_start_leaves_none(allowed, monkeypatch):
    before, start, turns = set(threading.enumerate()), threading.Thread.start, iter(range(9))

    def start_some(thread):
        if next(turns) >= allowed:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_some)
    with pytest.raises(RuntimeError, match="can't start"):
        ae.Executor([Cpu(2)])
    assert soon(lambda: set(threading.enumerate()) <= before, 30)


def test_async_kernels_and_futures_survive_a_time_without_new_threads(executor, stall, monkeypatch):
    async def seven():
        return 7

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    called = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RuntimeError, match="can't start"):
            ae.submit(seven).resolve(30)
        future = stall().future()
        future.add_done_callback(lambda _: called.set())
        stall.release()
        assert called.wait(30)
    assert ae.submit(seven).resolve(30) == 7


def test_a_kernel_that_stops_its_loop_or_cancels_its_tasks_harms_no_later_one(executor):
    async def disturb():
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0)
        asyncio.get_running_loop().stop()
        await asyncio.sleep(0)
        return 7

    assert [ae.submit(disturb).resolve(30) for _ in range(3)] == [7, 7, 7]


def test_a_callback_that_exits_harms_no_later_one(executor, stall, caplog):
    called, future = threading.Event(), stall().future()
    future.add_done_callback(lambda _: exit(3))
    future.add_done_callback(lambda _: called.set())
    stall.release()
    assert called.wait(30)
    assert "SystemExit" in caplog.text


def test_what_outlives_a_dropped_executor_keeps_working_and_keeps_no_thread(stall):
    async def seven():
        return 7

    before = set(threading.enumerate())
    with ae.Executor([Cpu(2)], execution="queued", policy="explicit").activate():
        counter, pending = ae.Variable(0), stall()
    gc.collect()
    stall.release()
    for turn in range(2):
        assert (pending + 1).future().result(30).tolist() == [2] * 4
        assert counter.assign_add(ae.submit(lambda _: 1, pending)).resolve(30) == turn + 1
        assert ae.submit(lambda _: ae.submit(seven).resolve(), pending).resolve(30) == 7
        assert soon(lambda: set(threading.enumerate()) <= before, 30)
    assert ae.submit(lambda _: ae.current_executor().stats().failed, np.ones(1) + pending[0]).resolve(30) == 0
