import asyncio
import collections
import contextvars
import ctypes.util
import functools
import threading
import time
import weakref

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.cases import RequestError, counted, soon
from tests.support.harness import on_linux, on_x86
from tests.support.stall import PATIENCE
from tests.support.tasks import outcome, start, until

pytestmark = pytest.mark.usefixtures("executor")


def spin(condition):
    """Small ops, until the condition holds."""
    x, give_up = ae.asarray(np.ones(4)), time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up
        x + 1


def test_arguments_are_passed_as_they_are_on_another_thread(run):
    array, handle = np.ones(3), ae.asarray(np.ones(3))

    def look(first, *, fn):
        return first is array, fn is handle, threading.current_thread() is threading.main_thread()

    @run
    async def main():
        assert await ae.to_thread(look, array, fn=handle) == (True, True, False)


def test_handles_in_the_result_come_back_as_await_gives_them(run, use_executor):
    use_executor([Cpu(1), Emulated()])
    Pair = collections.namedtuple("Pair", "left right")
    plain, kept = [1, [2]], []

    def work():
        x = ae.asarray(np.arange(3), device="GPU:0") + 1
        kept.append(x)
        ring = [x.sum()]
        ring.append(ring)
        return Pair({"a": [x]}, collections.OrderedDict(b=x)), plain, kept, ring

    @run
    async def main():
        pair, same, copied, ring = await ae.to_thread(work)
        for array in (pair.left["a"][0], pair.right["b"], copied[0]):
            assert type(array) is np.ndarray and array.tolist() == [1, 2, 3] and not array.flags.writeable
        assert type(pair.right) is collections.OrderedDict
        assert same is plain and type(kept[0]) is ae.Handle
        assert ring[0] == 6 and ring[1] is ring


def test_errors_come_back_as_raised_and_cancel_the_calls_ops(run, stall):
    error, calls, source = RequestError(), [], stall()

    def fail():
        counted(calls)(source)
        raise error

    @run
    async def main():
        assert await outcome(ae.to_thread(fail)) is error
        with pytest.raises(IndexError):
            await ae.to_thread(lambda: [ae.asarray(np.ones(2))[ae.asarray(np.array([5]))]])
        with pytest.raises(RuntimeError, match="StopIteration"):
            await ae.to_thread(next, iter(()))
        stall.release()
        await ae.drain()

    assert calls == []


def test_it_has_a_copy_of_the_context_and_may_block(run, use_executor):
    use_executor([Cpu(1), Emulated()], execution="queued")
    name = contextvars.ContextVar("name")

    def work():
        seen = name.get()
        name.set("inner")
        return seen, ae.current_device()[-5:], float(ae.asarray(1.0) + 1)

    @run
    async def main():
        name.set("outer")
        with ae.device("GPU:0"), ae.no_blocking(strict=True):
            assert await ae.to_thread(work) == ("outer", "GPU:0", 2.0)
        assert name.get() == "outer"


async def coroutine_function():
    pass


async def async_generator():
    yield


@pytest.mark.parametrize("entry", [ae.to_thread, ae.stream, ae.batched])
@pytest.mark.parametrize("fn", [3, coroutine_function, async_generator, functools.partial(coroutine_function)])
def test_what_is_no_plain_function_is_refused_at_the_call(entry, fn):
    with pytest.raises(TypeError, match=rf"{entry.__name__}\(\) takes"):
        entry(fn)


async def test_a_function_that_returns_a_coroutine_is_refused():
    with pytest.raises(TypeError, match="returned a coroutine"):
        await ae.to_thread(lambda: coroutine_function())


def test_a_cancelled_call_is_refused_each_op_and_wait_but_for_shielded_ones(run, gate):
    x, variable, seen = ae.asarray(np.ones(2)), ae.Variable(0), []
    attempts = [lambda: x + 1, lambda: np.sort(x), lambda: variable.assign_add(1), lambda: ae.sync.wait(x)]

    def work():
        gate()
        for attempt in [*attempts, x.resolve, ae.check_cancelled]:
            with pytest.raises(ae.Cancelled):
                attempt()
            with ae.group(shield=True):
                attempt()
            seen.append(attempt)

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            scope = await start(tasks, ae.to_thread(work))
            await until(gate.reached.is_set)
            scope.cancel()
        with anyio.move_on_after(0.02) as waiting:
            await ae.drain()
        assert waiting.cancelled_caught, "it counts as running until it returns"
        gate.open()
        await ae.drain()

    assert len(seen) == 6 and int(variable) == 1


def test_cancellation_ends_a_wait_and_the_pending_ops(run, stall):
    source, calls, errors, waiting = stall(), [], [], threading.Event()

    def work():
        result = counted(calls)(source)
        waiting.set()
        try:
            result.resolve()
        except ae.Cancelled as error:
            errors.append(error)
        with pytest.raises(ae.Cancelled):
            source.resolve()
        errors.append(None)

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            scope = await start(tasks, ae.to_thread(work))
            await until(waiting.is_set)
            scope.cancel()
        await until(lambda: len(errors) == 2)
        stall.release()
        await ae.drain()

    assert calls == []


async def test_a_running_kernel_of_a_cancelled_call_may_still_use_ops(gate):
    results = []

    def work():
        results.append(ae.submit(lambda: (gate(ae.asarray(1)) + 1).resolve()))
        results[0].resolve()

    task = asyncio.create_task(ae.to_thread(work))
    await until(lambda: results and gate.reached.is_set())
    task.cancel()
    await asyncio.wait([task])
    gate.open()
    assert await results[0] == 2


async def test_an_error_after_the_caller_left_is_logged(gate, caplog):
    task = asyncio.create_task(ae.to_thread(lambda: 1 / gate(0)))
    await until(gate.reached.is_set)
    task.cancel()
    await asyncio.wait([task])
    gate.open()
    await ae.drain()
    await until(lambda: "ZeroDivisionError" in caplog.text)


async def test_a_call_goes_on_until_the_task_that_awaits_it_is_cancelled():
    running, done = threading.Event(), threading.Event()
    with pytest.raises(RequestError), ae.group():
        task = asyncio.create_task(ae.to_thread(spin, lambda: running.set() or done.is_set()))
        await until(running.is_set)
        raise RequestError
    done.set()
    assert await task is None


@pytest.mark.usefixtures("no_rescue", "nothing_is_long")
def test_calls_start_by_priority_then_age_and_a_cancelled_one_never(run, use_executor, gate):
    use_executor([Cpu(1)])
    order = []

    async def call(name, priority):
        with ae.group(priority):
            await ae.to_thread(order.append, name)

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            await start(tasks, ae.to_thread(gate))
            scopes = [await start(tasks, call(*pair)) for pair in zip("abcde", [0, -1, 0, 1, 0], strict=True)]
            scopes[2].cancel()
            await anyio.wait_all_tasks_blocked()
            assert order == []
            gate.open()

    assert order == list("daeb")


@pytest.mark.usefixtures("no_rescue", "nothing_is_long")
async def test_as_many_compute_at_once_as_the_host_has_workers(use_executor):
    use_executor([Cpu(3)])
    inside, counts, together = [], [], threading.Barrier(3, timeout=PATIENCE)

    def work():
        inside.append(1)
        together.wait()
        counts.append(len(inside))
        together.wait()
        inside.pop()

    await asyncio.gather(*(ae.to_thread(work) for _ in range(12)))
    assert set(counts) == {3}


def test_nested_calls_on_one_worker_with_the_tightest_limits(run, use_executor):
    use_executor([Cpu(1)], execution="queued", max_pending_nodes=1, max_pending_bytes=1)

    def count(depth):
        x = ae.asarray(np.ones(3))
        for _ in range(5):
            x = x + 1
        return x if depth == 0 else x + run(functools.partial(ae.to_thread, count, depth - 1))

    assert run(functools.partial(ae.to_thread, count, 4)).tolist() == [30] * 3


async def test_its_ops_obey_the_limits(use_executor, stall):
    executor = use_executor(max_pending_nodes=5)
    source = stall()
    task = asyncio.create_task(ae.to_thread(lambda: [source + i for i in range(50)]))
    await until(lambda: executor.stats().pending_nodes >= 5)
    await asyncio.sleep(0.02)
    assert executor.stats().pending_nodes == 5
    stall.release()
    assert len(await task) == 50


@pytest.mark.parametrize("priority", [0, 1])
async def test_a_long_call_gives_way_at_an_op(use_executor, priority):
    use_executor([Cpu(1)])
    running, done = threading.Event(), threading.Event()
    long = asyncio.create_task(ae.to_thread(spin, lambda: running.set() or done.is_set()))
    await until(running.is_set)
    with ae.group(priority):
        await ae.to_thread(done.set)
    await long


async def test_endless_calls_do_not_starve_a_later_long_one(use_executor):
    use_executor([Cpu(1)])
    done, turns = threading.Event(), iter(range(20_000))
    endless = asyncio.create_task(ae.to_thread(spin, done.is_set))
    await asyncio.sleep(0)
    await ae.to_thread(spin, lambda: next(turns, None) is None)
    done.set()
    await endless


async def test_calls_that_wait_while_they_hold_a_lock_do_not_deadlock(use_executor):
    use_executor([Cpu(1)], execution="queued")
    lock = threading.Lock()

    def work(i):
        with lock:
            return int(ae.submit(lambda: time.sleep(0.001) or i))

    assert await asyncio.gather(*(ae.to_thread(work, i) for i in range(20))) == list(range(20))


async def test_drain_counts_the_call_and_its_ops_and_is_refused_inside(gate):
    calls = []
    task = asyncio.create_task(ae.to_thread(lambda: gate() or ae.submit(lambda: calls.append(1) or 0).done()))
    await until(gate.reached.is_set)
    draining = ae.drain()
    gate.open()
    await draining
    assert calls == [1]
    await task
    with pytest.raises(RuntimeError, match="inside to_thread"):
        await ae.to_thread(ae.sync.drain)


async def test_a_closed_executor_takes_no_call_and_keeps_no_thread():
    before = set(threading.enumerate())
    async with ae.Executor([Cpu(2)]) as executor:
        await asyncio.gather(*(ae.to_thread(int) for _ in range(5)))
    assert set(threading.enumerate()) <= before
    with executor.activate(), pytest.raises(ae.ExecutorClosedError):
        await ae.to_thread(int)


async def test_a_thread_that_cannot_start_fails_only_that_call(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        for _ in range(3):
            with pytest.raises(RuntimeError, match="can't start"):
                await ae.to_thread(int)
    assert await ae.to_thread(int) == 0


async def test_nothing_keeps_arguments_or_results_alive():
    argument = np.ones(3)
    result = await ae.to_thread(np.negative, argument)
    references = [weakref.ref(argument), weakref.ref(result)]
    del argument, result
    assert soon(lambda: all(reference() is None for reference in references))


@on_linux
@on_x86
@pytest.mark.parametrize("way", ["call", "stream", "batch"])
async def test_code_rounds_as_its_caller_does_and_leaves_its_thread_as_it_was(way):
    set_rounding = ctypes.CDLL(ctypes.util.find_library("m")).fesetround

    def third(_=None):
        return [np.float64(1) / np.float64(3)]

    ways = {
        "call": lambda: ae.to_thread(lambda: third()[0]),
        "stream": lambda: anext(ae.stream(lambda: iter(third()))),
        "batch": lambda: ae.batched(third)(None),
    }
    pairs = []
    for mode in 0, 0x800, 0:  # to nearest, and upward
        set_rounding(mode)
        try:
            pairs.append((await ways[way](), third()[0]))
        finally:
            set_rounding(0)
    assert all(ours == expected for ours, expected in pairs) and pairs[0] != pairs[1]
