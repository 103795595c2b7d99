import asyncio
import concurrent.futures
import logging
import sys
import threading
import types

import numpy as np
import pytest
import trio

import asyncexec as ae
from asyncexec._runtime import suspend
from asyncexec.devices import Cpu, Emulated

pytestmark = pytest.mark.usefixtures("executor")


def fail(error):
    raise error


async def test_await_gives_a_read_only_array_any_number_of_times(stall):
    y = stall() * 2
    asyncio.get_running_loop().call_soon(stall.release)
    first, second, total = await asyncio.gather(y, y + 0, y.sum())
    assert first.tolist() == second.tolist() == (await y).tolist() == [2.0] * 4
    assert type(total) is np.float64
    assert not first.flags.writeable


def test_await_under_trio(stall):
    async def main():
        y = stall() + 1
        with trio.move_on_after(0.01) as scope:
            await y
        assert scope.cancelled_caught
        stall.release()
        await ae.throttle()
        await ae.drain()
        assert [id(handle) async for handle in ae.as_completed([y])] == [id(y)]
        return await ae.gather(y)

    assert trio.run(main)[0].tolist() == [2.0] * 4


async def test_a_cancelled_wait_leaves_the_handle_usable_and_no_waiter_behind(stall):
    y = stall() + 1
    for _ in range(3):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(y, 0.001)
        with pytest.raises(TimeoutError):
            y.resolve(timeout=0)
        assert y.future().cancel()
    assert not y._current().cell.waiters
    stall.release()
    assert (await y).tolist() == [2.0] * 4


def test_a_handle_works_across_loops_and_threads(stall, caplog):
    y = stall() + 1

    async def wait():
        return await y

    abandoned = asyncio.new_event_loop()
    task = abandoned.create_task(wait())
    task._log_destroy_pending = False
    abandoned.run_until_complete(asyncio.sleep(0))
    abandoned.close()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        results = [pool.submit(asyncio.run, wait()), pool.submit(trio.run, wait), pool.submit(y.resolve)]
        stall.release()
        assert [result.result().tolist() for result in results] == [[2.0] * 4] * 3
    assert asyncio.run(wait()).tolist() == [2.0] * 4
    assert not caplog.records


def test_each_future_is_its_own(stall):
    y = stall() + 1
    cancelled, kept, failing = y.future(), y.future(), ae.submit(fail, KeyError("k")).future()
    assert cancelled.cancel()
    assert concurrent.futures.wait([cancelled], timeout=30).done == {cancelled}
    del y  # the future alone keeps the work wanted
    stall.release()
    assert kept.result(30).tolist() == [2.0] * 4
    assert isinstance(failing.exception(30), KeyError)


def test_a_futures_callback_may_wait_for_another_handle(use_executor, stall):
    use_executor([Cpu(1)])
    y, answer = stall(), concurrent.futures.Future()
    y.future().add_done_callback(lambda _: answer.set_result(ae.submit(lambda: 7).item()))
    stall.release()
    assert answer.result(30) == 7


def test_gather_raises_the_first_failure_in_argument_order(stall):
    late = ae.submit(lambda _: fail(KeyError("late")), stall())
    early = ae.submit(fail, ValueError("early"))
    assert next(ae.sync.as_completed([late, early])) is early
    stall.release()
    with pytest.raises(KeyError):
        ae.sync.gather(late, early)
    with pytest.raises(ValueError, match="early"):
        ae.sync.wait(early, late)


def test_what_is_no_handle_is_refused():
    with pytest.raises(TypeError, match=r"Write gather\(\*handles\)"):
        ae.gather([ae.asarray(1)])
    with pytest.raises(TypeError, match="not ndarray"):
        ae.sync.wait(np.ones(1))


async def test_gather_reads_its_handles_at_the_call():
    x = ae.asarray([1, 2])
    waiting = ae.gather(x)
    x[0] = 9
    assert (await waiting)[0].tolist() == [1, 2]


async def test_wait_copies_nothing(use_executor):
    executor = use_executor([Emulated()])
    y = ae.asarray([1.0]) + 1
    await ae.wait(y)
    assert executor.stats().copies == 1
    await ae.gather(y, y)
    assert executor.stats().copies == 2


async def test_as_completed_follows_the_order_of_finishing(make_stall):
    stalls = [make_stall(), make_stall()]
    handles = [stall() for stall in stalls]
    finished = ae.as_completed(handles)
    stalls[1].release()
    assert await anext(finished) is handles[1]
    stalls[0].release()
    assert [id(handle) async for handle in finished] == [id(handles[0])]


async def test_drain_waits_for_earlier_work_only(make_stall):
    earlier, later = make_stall(), make_stall()
    failing = ae.submit(lambda _: fail(KeyError()), earlier())
    draining = asyncio.ensure_future(ae.drain())
    after = later()
    with pytest.raises(TimeoutError):
        ae.sync.drain(timeout=0.01)
    assert not draining.done()
    earlier.release()
    await draining
    assert failing.done()
    assert not after.done()
    with pytest.raises(KeyError):
        await failing


@pytest.mark.parametrize(
    "wait",
    [np.asarray, float, bool, str, ae.sync.gather, ae.sync.wait, lambda y: y.resolve(), lambda y: y.future().result()],
)
def test_no_blocking_exposes_real_waits(stall, wait):
    y = stall().sum()
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError):
        wait(y)
    stall.release()
    y.resolve()
    with ae.no_blocking():
        wait(y)


async def test_nothing_else_waits_behind_a_stalled_kernel(use_executor, stall):
    use_executor([Cpu(1), Emulated()])
    with ae.no_blocking():
        y = np.tanh(stall(np.ones((2, 3)))).to_device("GPU:0").T.reshape(-1)
        y[0] = 1
        unknown = y[y > 0] * 2
        facts = (len(y), y.shape, y.ndim, y.size, y.dtype, y.device.device_type, y.done(), unknown.dtype)
        assert facts == (6, (6,), 1, 6, np.float64, "GPU", False, np.float64)
        assert "pending" in repr(y)
        with pytest.raises(ae.WouldBlockError):
            len(unknown)
        asyncio.get_running_loop().call_soon(stall.release)
        assert (await unknown).shape == (6,)


async def test_blocking_the_loop_is_logged_once_for_each_line(stall, caplog, monkeypatch):
    monkeypatch.setattr(suspend, "_SLICE_SECONDS", 0.001)
    monkeypatch.setattr(suspend, "_LOOP_PATIENCE_SECONDS", 0.001)
    y = stall()

    def block():
        with pytest.raises(TimeoutError):
            y.resolve(timeout=0.2)

    await asyncio.to_thread(block)
    assert not caplog.records
    block()
    block()
    [record] = caplog.records
    assert record.levelno == logging.WARNING
    assert f"{__file__}:{block.__code__.co_firstlineno + 2}" in record.message
    assert "Await the handle" in record.message


def test_many_waiters_are_each_woken(stall):
    y = stall()
    results = []
    threads = [threading.Thread(target=lambda: results.append(y.resolve().sum())) for _ in range(20)]
    for thread in threads:
        thread.start()
    stall.release()
    for thread in threads:
        thread.join()
    assert results == [4.0] * 20


@pytest.mark.parametrize("lowlevel", [None, "old"])
async def test_an_old_or_half_imported_trio_is_harmless(use_executor, monkeypatch, lowlevel):
    old_trio = types.ModuleType("trio")
    if lowlevel:
        old_trio.lowlevel = types.SimpleNamespace(current_task=trio.lowlevel.current_task)
    monkeypatch.setitem(sys.modules, "trio", old_trio)
    use_executor(execution="queued")
    assert await (ae.asarray(1) + 1) == 2
    assert await asyncio.to_thread(lambda: int(ae.asarray(1) + 1)) == 2


@pytest.mark.parametrize(
    "wait",
    [
        *(ae.sync.gather, ae.sync.wait, lambda x: list(ae.sync.as_completed([x]))),
        *(ae.Handle.resolve, ae.Handle.item, float, bool, np.array, lambda x: len(np.unique(x))),
    ],
)
async def test_strict_no_blocking_refuses_even_a_wait_for_a_ready_handle(executor, wait):
    ready = ae.asarray(1)
    with ae.no_blocking():
        wait(ready)
    with ae.no_blocking(strict=True), ae.no_blocking():
        with pytest.raises(ae.WouldBlockError, match="strict"):
            wait(ready)
        assert await ready == 1
        await asyncio.to_thread(wait, ready)
        await ae.submit(lambda: wait(ready) is None)
