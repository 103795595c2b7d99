import asyncio
import contextvars
import dataclasses
import sys
import threading

import numpy as np
import pytest
import trio

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"execution": "fast"}, ValueError, "execution must be"),
        ({"policy": "loud"}, ValueError, "not a device policy"),
        ({"max_pending_nodes": 0}, ValueError, "max_pending_nodes"),
        ({"max_pending_bytes": "1GB"}, TypeError, "max_pending_bytes"),
        ({"devices": ["GPU:0"]}, TypeError, "backends from asyncexec.devices"),
    ],
)
def test_bad_arguments_are_named(options, error, text):
    with pytest.raises(error, match=text):
        ae.Executor(**options)


def test_the_host_comes_first_and_indices_count_per_type(make_executor):
    devices = make_executor([Emulated(), Cpu(1), Emulated("TPU"), Emulated(), Cpu(1)]).devices
    assert [f"{d.device_type}:{d.index}" for d in devices] == ["CPU:0", "GPU:0", "TPU:0", "GPU:1", "CPU:1"]
    assert str(devices[1]) == devices[1].name == "/job:localhost/replica:0/task:0/device:GPU:0"
    assert [d.device_type for d in make_executor([Emulated()]).devices] == ["CPU", "GPU"]


def test_independent_nodes_run_in_parallel(use_executor):
    use_executor([Cpu(45)])
    barrier = threading.Barrier(45, timeout=30)
    assert sorted(ae.sync.gather(*(ae.submit(barrier.wait) for _ in range(45)))) == list(range(45))


@pytest.mark.parametrize(("execution", "on_caller"), [("auto", True), ("queued", False)])
def test_where_a_cheap_ready_op_runs(use_executor, execution, on_caller):
    use_executor(execution=execution)
    threads = []
    with np.errstate(divide="call", call=lambda *_: threads.append(threading.current_thread())):
        (ae.asarray([1.0]) / 0).resolve()
    assert (threads == [threading.current_thread()]) is on_caller
    assert len(threads) == 1


def test_a_large_op_never_runs_on_the_caller(use_executor, stall):
    use_executor([Cpu(1)])
    stall()
    assert not (ae.asarray(np.ones(10**6)) + 1).done()


def test_blocking_execution_raises_at_the_call(use_executor):
    use_executor(execution="blocking")
    x = ae.asarray(np.ones(10**6))
    assert (x + 1).done()
    with pytest.raises(IndexError):
        x[np.array([10**7])]
    with pytest.raises(IndexError):
        x[np.array([10**7])] = 0


def test_node_ids_grow_along_dependencies(any_mode):
    x = ae.asarray([1, 2])
    y = x + 1
    assert x.node_id < y.node_id < (y * x).node_id


def test_a_normal_exit_finishes_pending_work_and_leaves_no_thread():
    before = set(threading.enumerate())
    ran = []
    with ae.Executor([Cpu(2), Emulated()], execution="queued") as executor:
        assert ae.current_executor() is executor
        y = ae.asarray([1.0, 2.0]) * 2
        ae.submit(lambda y: ran.append(y.sum()) or 0, y)
        future = y.future()
    assert set(threading.enumerate()) <= before
    assert ran == [6.0]
    assert y.device.device_type == "GPU"
    assert y.resolve().tolist() == future.result(0).tolist() == [2.0, 4.0]
    executor.close()
    with executor.activate(), pytest.raises(ae.ExecutorClosedError):
        ae.asarray([1.0]) + 1


def test_an_exit_by_exception_cancels_what_has_not_started(stall):
    with pytest.raises(KeyError), ae.Executor([Cpu(1)]):
        running = stall()
        queued = running + 1
        queued.future().add_done_callback(lambda _: stall.release())
        raise KeyError
    assert running.resolve().tolist() == [1.0] * 4
    with pytest.raises(ae.NodeCancelledError):
        queued.resolve()


async def test_async_exit_leaves_the_loop_free(stall):
    async with ae.Executor() as executor:
        y = stall() + 1
        asyncio.get_running_loop().call_soon(stall.release)
    assert y.done()
    await executor.aclose()


def test_exit_from_a_cancelled_trio_scope_leaves_no_thread(stall):
    before = set(threading.enumerate())

    async def main():
        with trio.CancelScope() as scope:
            async with ae.Executor([Cpu(1)]):
                queued = stall() + 1
                queued.future().add_done_callback(lambda _: stall.release())
                scope.cancel()
                await queued

    trio.run(main)
    assert set(threading.enumerate()) <= before


def test_activate_nests_and_does_not_close(executor, make_executor):
    inner = make_executor()
    with inner.activate():
        assert ae.current_executor() is inner
        assert contextvars.Context().run(ae.current_executor) is executor
    assert ae.current_executor() is executor
    with inner.activate():
        assert (ae.asarray(1) + 1).item() == 2


def test_a_closed_default_is_replaced(executor):
    executor.close()
    assert ae.current_executor() is not executor
    ae.current_executor().close()


def test_which_executor_an_op_runs_on(executor, make_executor, make_stall):
    first, second = make_executor(), make_executor()

    def runs_on(call):
        before = [e.stats().submitted for e in (executor, first, second)]
        result = call()
        after = [e.stats().submitted for e in (executor, first, second)]
        assert result.shape == (4,)
        return [e for e, old, new in zip((executor, first, second), before, after, strict=True) if new > old]

    with first.activate():
        finished, pending = ae.asarray(np.ones(4)), make_stall()()
    assert runs_on(lambda: finished + np.ones(4)) == [first]
    with second.activate():
        assert runs_on(lambda: finished + 1) == [second]
        assert runs_on(lambda: finished + pending) == [first]
        other_pending = make_stall()()
    with pytest.raises(ValueError, match="two executors"):
        pending + other_pending

    with ae.Executor():
        survivor = ae.asarray(np.ones(4)) * 2
    assert runs_on(lambda: survivor + 1) == [executor]


def test_stats_add_up(use_executor, stall):
    executor = use_executor([Cpu(1)])
    x = ae.asarray(np.arange(4.0))
    x + 1
    running = stall()
    queued, doomed, failing = running + 1, running + 2, x[np.array([9])]
    running + 3
    doomed.cancel()
    stats = executor.stats()
    assert (stats.submitted, stats.completed, stats.cancelled, stats.dropped, stats.pending_nodes) == (6, 1, 1, 1, 3)
    assert stats.devices[executor.devices[0].name].queued == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.failed = 1
    stall.release()
    with pytest.raises(IndexError):
        ae.sync.wait(queued, failing)
    stats = executor.stats()
    assert (stats.submitted, stats.completed, stats.failed, stats.pending_nodes, stats.pending_bytes) == (6, 3, 1, 0, 0)
    assert stats.devices[executor.devices[0].name].busy_seconds > 0
    executor.close()
    assert executor.stats() == stats


def test_an_internal_error_ends_every_wait(use_executor, stall, caplog):
    class BrokenPool:
        def __getattr__(self, name):
            return 1 / 0

    executor = use_executor([Cpu(1)])
    y = stall() + 1
    executor._runtime.crowded_pools.add(BrokenPool())  # the runtime looks at these after each transition
    stall.release()
    with pytest.raises(ZeroDivisionError):
        y.resolve(30)
    executor.close()
    assert "internal error" in caplog.text


def test_an_internal_error_ends_the_waits_for_nodes_that_were_never_admitted(use_executor, stall):
    runtime = use_executor([Cpu(1)])._runtime
    x = stall()
    future = x.future()
    with runtime.lock:
        y = x + 1
        cell = y._current().pending_cell()
        runtime.post(lambda: runtime.scheduler.demand(cell))  # as a kernel that waits for it does
        runtime.break_down(ZeroDivisionError())
    stall.release()
    assert type(future.exception(30)) is ZeroDivisionError
    with pytest.raises(ZeroDivisionError):
        y.resolve(30)


def test_an_internal_error_in_a_command_reaches_its_caller(use_executor):
    with pytest.raises(ZeroDivisionError):
        use_executor([Cpu(1)])._runtime.call(lambda: 1 / 0)


def test_a_medium_op_runs_on_the_caller_only_without_a_loop(use_executor):
    use_executor([Cpu(2)])
    x = ae.asarray(np.ones(50_000))

    def thread_of_kernel():
        threads = []
        with np.errstate(divide="call", call=lambda *_: threads.append(threading.current_thread())):
            (x / 0).resolve()
        ae.current_executor().stats()
        return threads[0]

    async def on_a_loop():
        return thread_of_kernel()

    assert thread_of_kernel() is threading.current_thread()
    assert asyncio.run(on_a_loop()) is not threading.current_thread()
    assert trio.run(on_a_loop) is not threading.current_thread()


@pytest.mark.parametrize("device", ["CPU:0", "CPU:1", "GPU:0"])
def test_a_view_that_a_write_has_outdated_still_resolves_after_closing(device):
    with ae.Executor([Cpu(1), Cpu(1), Emulated()]) as executor:
        x = ae.asarray(np.zeros((2, 2)), device=device)
        column = x.T[1]
        x[0, 1] = 5
        row = x[0]
        x[0, 0] = 1
    with executor.activate():
        assert column.tolist() == [5, 0]
    threads = set(threading.enumerate())
    assert row.tolist() == [1, 5]
    assert set(threading.enumerate()) <= threads  # no default executor was started for it


def test_a_failed_view_starts_no_default_executor_after_closing():
    with ae.Executor([Cpu(1)]):
        x = ae.asarray(np.zeros(4))
        view = x[::-1]
        x += ae.submit(lambda: 1 / 0)
    threads = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        view.resolve()
    assert set(threading.enumerate()) <= threads


def test_jit_needs_its_extra_only_when_asked_for(make_executor, monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    assert [make_executor(jit=jit)._runtime.settings.jit for jit in (None, False)] == [False, False]
    with pytest.raises(ImportError, match=r"asyncexec\[jit\]"):
        ae.Executor(jit=True)
