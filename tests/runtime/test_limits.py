import asyncio
import threading
import weakref

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._runtime import coordinator, suspend
from asyncexec.devices import Cpu
from tests.support.marks import FREE_THREADED

MB = 2**20


def test_the_node_limit_makes_callers_wait(use_executor, stall):
    executor = use_executor([Cpu(1)], max_pending_nodes=3)
    y = stall() + 1 + 1
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError, match="throttle"):
        y + 1
    results = []
    blocked = threading.Thread(target=lambda: results.append(y + 1))
    blocked.start()
    blocked.join(0.05)
    assert blocked.is_alive()
    assert executor.stats().pending_nodes == 3
    stall.release()
    blocked.join()
    assert results[0].tolist() == [4.0] * 4


def test_dropping_a_handle_makes_room_while_every_worker_is_busy(use_executor, stall):
    use_executor([Cpu(1)], max_pending_nodes=2)
    running = stall()
    queued = [running + 1]
    blocked = threading.Thread(target=lambda: running + 2)
    blocked.start()
    queued.clear()
    blocked.join(30)
    assert not blocked.is_alive()


def test_closing_ends_a_wait_for_room(use_executor, stall):
    executor = use_executor([Cpu(1)], max_pending_nodes=1)
    running, errors = stall(), []

    def enqueue():
        try:
            running + 1
        except ae.ExecutorClosedError as error:
            errors.append(error)

    with executor.activate():
        blocked = threading.Thread(target=enqueue)
        blocked.start()
        executor._runtime.begin_close(None)
    blocked.join(30)
    assert len(errors) == 1


def test_pending_bytes_counts_what_only_nodes_keep_alive_once(use_executor, stall):
    executor = use_executor([Cpu(1)])
    running = stall(np.ones(1))
    baseline = executor.stats().pending_bytes
    x = ae.asarray(np.ones(MB, np.uint8))
    results = [running + x, running * x, running + x[::2]]
    assert executor.stats().pending_bytes == baseline
    del x
    assert executor.stats().pending_bytes == baseline + MB
    del results[:2]
    assert executor.stats().pending_bytes == baseline + MB  # the view keeps all of its base
    results.clear()
    assert executor.stats().pending_bytes == baseline


def test_the_byte_limit_stops_a_producer_of_snapshots(use_executor, stall):
    executor = use_executor([Cpu(1)], max_pending_bytes=4 * MB)
    y, array = stall(np.ones(1)), np.ones(MB, np.uint8)
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError):
        for _ in range(100):
            y = y + array
    assert 4 * MB <= executor.stats().pending_bytes < 5 * MB


def test_an_op_is_admitted_when_nothing_is_pending(use_executor):
    use_executor(max_pending_bytes=1, max_pending_nodes=1, execution="queued")
    y = ae.asarray(np.ones(1000))
    for _ in range(20):
        y = y + np.ones(1000)
    assert y.resolve()[0] == 21


def test_workers_do_not_run_ahead_over_the_byte_limit(use_executor, make_stall):
    use_executor([Cpu(3)], max_pending_bytes=4 * MB)
    alive, most = weakref.WeakValueDictionary(), []

    def make(start, *, number):
        alive[number] = array = np.ones(MB, np.uint8)
        most.append(len(alive))
        return array

    produce = ae.op(make, infer=lambda start, number: ae.ArraySpec(MB, np.uint8))
    consumer, starter = make_stall(), make_stall()
    total, start = consumer(np.zeros(MB, np.uint8)), starter()
    for number in range(100):
        total = ae.submit(np.add, total, produce(start, number=number))
    starter.release()
    with pytest.raises(TimeoutError):
        total.resolve(0.2)
    assert len(most) <= 4 + 2
    consumer.release()
    assert total.resolve()[0] == 100
    # On free-threaded Python the two other workers may be idle, and not yet have freed what they last made.
    assert max(most) <= 4 + 3 + 2 * 5 * FREE_THREADED


async def test_throttle_waits_for_half_and_serves_in_order(use_executor, make_stall, monkeypatch):
    monkeypatch.setattr(coordinator, "_TICK_SECONDS", 600)  # or on a loaded machine a slow task would lose its turn
    executor = use_executor([Cpu(1)], max_pending_nodes=4)
    first, second = make_stall(), make_stall()
    y = first() + 1
    admitted = []

    async def request(number):
        await ae.throttle()
        admitted.append((number, executor.stats().pending_nodes))
        return second(wait=False), second(wait=False)

    tasks = [asyncio.create_task(request(number)) for number in range(6)]
    await asyncio.sleep(0)
    with pytest.raises(TimeoutError):
        ae.sync.throttle(timeout=0.01)
    tasks.pop(2).cancel()
    assert not admitted
    first.release()
    await tasks[0]
    assert not (await asyncio.wait(tasks[1:], timeout=0.1))[0]  # one request's work is enough to hold the rest
    second.release()
    await asyncio.gather(*tasks)
    assert [number for number, _ in admitted] == [0, 1, 3, 4, 5]
    assert all(pending < 2 for _, pending in admitted)
    assert y.done()


async def test_tasks_do_not_pass_throttle_on_the_same_free_room(use_executor, stall, monkeypatch):
    monkeypatch.setattr(suspend, "_TURN_SECONDS", -1)  # the loop's turn is always due, as on a slow machine
    monkeypatch.setattr(suspend.this_thread, "turn_ends", 0.0)
    executor = use_executor([Cpu(1)], max_pending_nodes=4)
    seen = []

    async def request():
        await ae.throttle()
        seen.append(executor.stats().pending_nodes)
        return stall(wait=False), stall(wait=False)

    tasks = [asyncio.create_task(request()) for _ in range(2)]
    await tasks[0]
    stall.release()
    await tasks[1]
    assert max(seen) < 2


def test_a_throttled_task_whose_loop_died_holds_up_nobody(use_executor, stall):
    use_executor([Cpu(1)], max_pending_nodes=2)
    running = stall()
    loop = asyncio.new_event_loop()
    task = loop.create_task(ae.throttle())
    task._log_destroy_pending = False
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    stall.release()
    ae.sync.throttle(timeout=30)
    assert running.done()


async def test_awaiting_an_outdated_view_needs_no_room(use_executor, stall):
    use_executor([Cpu(1)], max_pending_nodes=3)
    x = stall()
    tail = x[1:]
    x[1] = 5
    asyncio.get_running_loop().call_soon(stall.release)
    with ae.no_blocking():
        assert (await tail).tolist() == [5, 1, 1]
