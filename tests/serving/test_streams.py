import asyncio
import contextlib
import contextvars
import dataclasses
import itertools
import sqlite3
import threading

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec._serving import streams
from asyncexec.devices import Cpu
from tests.support.cases import RequestError, counted
from tests.support.tasks import outcome, start, until

pytestmark = pytest.mark.usefixtures("executor")


class Counter:
    """A generator function that notes its steps, and the thread that closes it."""

    def __init__(self, before_step=lambda: None):
        self.steps, self.closed_on, self._before_step = 0, None, before_step

    def __call__(self):
        try:
            for number in itertools.count():
                self._before_step()
                self.steps += 1
                yield number
        finally:
            self.closed_on = threading.current_thread().name


def test_values_are_converted_and_steps_share_one_context(run):
    name = contextvars.ContextVar("name", default="outer")

    def doubles(x, *, count):
        name.set("inner")
        for _ in range(count):
            x = x * 2
            yield x, name.get()

    @run
    async def main():
        async with ae.stream(doubles, ae.asarray(np.ones(1)), count=3) as values:
            seen = [(type(x), x.item(), text, name.get()) async for x, text in values]
        assert seen == [(np.ndarray, number, "inner", "outer") for number in (2, 4, 8)]
        assert await anext(values, "over") == "over"


@pytest.mark.parametrize("error", [None, RequestError])
def test_steps_run_only_when_asked_and_leaving_closes_off_the_loop(run, error):
    counter = Counter()

    @run
    async def main():
        with pytest.raises(error) if error else ae.group():
            async with ae.stream(counter) as numbers:
                for expected in range(3):
                    await ae.drain()  # an idle stream is not pending work
                    assert counter.steps == expected == await anext(numbers)
                if error:
                    raise error
        assert counter.closed_on == "asyncexec call" and counter.steps == 3


@pytest.mark.parametrize("during_a_step", [False, True])
def test_cancellation_does_not_wait_but_still_closes(run, gate, during_a_step):
    counter = Counter(gate if during_a_step else gate.reached.set)

    async def consume():
        async with ae.stream(counter) as numbers:
            await anext(numbers)
            await anyio.sleep_forever()

    @run
    async def main():
        async with anyio.create_task_group() as tasks:
            scope = await start(tasks, consume())
            await until(gate.reached.is_set if during_a_step else lambda: counter.steps)
            scope.cancel()
        gate.open()
        await ae.drain()
        assert counter.closed_on == "asyncexec call" and counter.steps == 1


async def test_a_step_that_fails_after_its_caller_left_starts_no_other_executor(gate, caplog):
    ae.set_default_executor(None)
    threads = set(threading.enumerate())
    async with ae.Executor([Cpu(1)]):
        step = asyncio.create_task(anext(ae.stream(Counter(lambda: 1 / gate(0)))))
        await until(gate.reached.is_set)
        step.cancel()
        await asyncio.wait([step])
        gate.open()
        await ae.drain()
    assert set(threading.enumerate()) <= threads and "ZeroDivisionError" in caplog.text


async def test_a_stream_that_is_dropped_is_closed_off_the_loop():
    counter = Counter()
    async for _ in ae.stream(counter):
        break
    await until(lambda: counter.closed_on)
    assert counter.closed_on == "asyncexec call"


async def test_an_error_ends_the_stream_and_its_pending_ops(stall):
    source, calls = stall(), []

    def generate():
        counted(calls)(source)
        yield 1
        raise RequestError

    values = ae.stream(generate)
    assert await anext(values) == 1
    with pytest.raises(RequestError):
        await anext(values)
    assert await anext(values, "over") == "over"
    stall.release()
    await ae.drain()
    assert calls == []


async def test_an_error_while_closing_is_raised():
    def generate():
        try:
            yield
        finally:
            raise RequestError

    with pytest.raises(RequestError):
        async with ae.stream(generate) as values:
            await anext(values)


async def test_misuse_is_named(gate):
    with pytest.raises(TypeError, match="generator function"):
        await anext(ae.stream(lambda: 3))
    async with ae.stream(Counter(gate)) as numbers:
        first = asyncio.create_task(anext(numbers))
        await until(gate.reached.is_set)
        with pytest.raises(RuntimeError, match="another task"):
            await anext(numbers)
        gate.open()
        assert await first == 0


async def test_an_idle_stream_does_not_hold_up_close():
    counter = Counter()
    async with ae.Executor([Cpu(1)]):
        numbers = ae.stream(counter)
        await anext(numbers)
    with pytest.raises(ae.ExecutorClosedError):
        await anext(numbers)
    assert counter.closed_on is not None


def test_a_stream_keeps_one_thread_to_itself_and_idle_ones_starve_no_call(run):
    def rows():
        connection = sqlite3.connect(":memory:")  # which refuses any other thread
        try:
            while True:
                yield connection.execute("select ?", [threading.get_ident()]).fetchone()[0]
        finally:
            connection.close()

    @run
    async def main():
        async with contextlib.AsyncExitStack() as stack:
            opened = [await stack.enter_async_context(ae.stream(rows)) for _ in range(40)]
            owned = [await anext(values) for values in opened]
            others = {await ae.to_thread(threading.get_ident) for _ in range(20)}
            assert [await anext(values) for values in opened] == owned
            assert len(set(owned)) == 40 and not others & set(owned)
            assert ae.current_executor().stats().running_calls == 0


@pytest.mark.parametrize("ending", ["exhausted", "closed", "dropped", "failed", "executor"])
async def test_a_stream_is_closed_on_its_own_thread_however_it_ends(executor, ending):
    threads = []

    def generate():
        threads.append(threading.get_ident())
        try:
            yield
            assert ending != "failed"
        finally:
            threads.append(threading.get_ident())

    values = ae.stream(generate)
    await anext(values)
    if ending == "dropped":
        del values
    elif ending == "executor":
        await executor.aclose()
    else:
        await outcome(values.aclose() if ending == "closed" else anext(values))
    await until(lambda: len(threads) == 2)
    assert threads[0] == threads[1]
    await until(lambda: not executor._runtime.call_pool.open_streams)


async def test_past_the_limit_a_stream_is_refused_until_another_closes(monkeypatch):
    monkeypatch.setattr(streams, "MOST_OPEN_STREAMS", 3)
    opened = [ae.stream(itertools.count) for _ in range(5)]
    outcomes = await asyncio.gather(*map(anext, opened[:4]), return_exceptions=True)
    assert outcomes[:3] == [0, 0, 0] and type(outcomes[3]) is ae.OverloadError
    await opened[0].aclose()
    assert await anext(opened[4]) == 0


async def test_a_stream_for_which_no_thread_can_start_is_not_left_open(executor, gate, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    await ae.to_thread(int)  # an idle thread reads the inbox, and then needs another
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        opened = [ae.stream(itertools.count) for _ in range(4)]
        outcomes = await asyncio.gather(*map(anext, opened), return_exceptions=True)
    assert {type(outcome) for outcome in outcomes} <= {int, RuntimeError} and outcomes.count(0) <= 1
    for values in opened:
        await values.aclose()
    await ae.drain()
    assert not executor._runtime.call_pool.open_streams


async def test_handles_in_a_yielded_dataclass_come_back_as_arrays():
    Row = dataclasses.make_dataclass("Row", ["values"], frozen=True)
    [row] = [row async for row in ae.stream(lambda: (yield Row(ae.asarray(np.ones(2)) * 2)))]
    assert type(row.values) is np.ndarray and row.values.tolist() == [2, 2]
