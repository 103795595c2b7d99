import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.cases import RequestError
from tests.support.tasks import start, until

pytestmark = pytest.mark.usefixtures("executor")


@pytest.fixture
def behind_a_batch(run, gate):
    """Calls ``fn`` batched on the items, which all arrive while another batch runs. Gives outcomes and batches."""

    def call(fn, items, cancelled=(), **options):
        outcomes, batches = {}, []

        @ae.batched(**options)
        def function(batch):
            if not gate.reached.is_set():
                return gate(batch)
            batches.append(list(batch))
            return fn(batch)

        @run
        async def main():
            async with anyio.create_task_group() as tasks:
                await start(tasks, function(None))
                await until(gate.reached.is_set)
                scopes = [await start(tasks, function(item), outcomes, key) for key, item in enumerate(items)]
                for key in cancelled:
                    scopes[key].cancel()
                await anyio.wait_all_tasks_blocked()
                gate.open()

        return [outcomes[key] for key in sorted(outcomes)], batches

    return call


def test_calls_that_arrive_during_a_batch_form_the_next_ones(behind_a_batch):
    results, batches = behind_a_batch(lambda batch: ae.asarray(batch) * 10, range(7), [1], max_batch_size=4)
    assert batches == [[0, 2, 3, 4], [5, 6]]
    assert results == [0, 20, 30, 40, 50, 60]


@pytest.mark.parametrize("deferred", [False, True])
def test_only_the_callers_at_fault_get_the_error(behind_a_batch, deferred):
    table = ae.asarray(np.arange(5) * 2) if deferred else np.arange(5) * 2
    results, _ = behind_a_batch(lambda batch: table[ae.asarray(batch) if deferred else batch], [0, 9, 2, 3, 7])
    assert [type(result) is IndexError or result for result in results] == [0, True, 4, 6, True]
    assert results[1].__context__ is None


@pytest.mark.parametrize(
    ("result", "error"),
    [
        (ae.DeviceError(), ae.DeviceError),
        (ae.ExecutorClosedError(), ae.ExecutorClosedError),
        ([1], ValueError),
        (np.array(1), ValueError),
        (None, TypeError),
        ((1, 2, 3), TypeError),
    ],
)
def test_some_errors_fail_all_at_once(behind_a_batch, result, error):
    def fn(batch):
        if isinstance(result, Exception):
            raise result
        return result

    results, batches = behind_a_batch(fn, range(3))
    assert [type(result) for result in results] == [error] * 3 and len(set(map(id, results))) == 3
    assert len(batches) == 1


@pytest.mark.parametrize("shape", [np.asarray, ae.asarray, list, lambda rows: [{"row": row} for row in rows]])
def test_a_result_does_not_keep_its_batch_alive(behind_a_batch, shape):
    results, _ = behind_a_batch(lambda batch: shape(np.outer(batch, [1, 2])), [1, 2, 3])
    rows = [result["row"] if isinstance(result, dict) else result for result in results]
    assert [row.tolist() for row in rows] == [[1, 2], [2, 4], [3, 6]]
    assert all(row.base is None for row in rows)


@pytest.mark.parametrize("make", [np.array, ae.asarray])
async def test_an_item_is_taken_as_of_the_call(make):
    first = ae.batched(lambda batch: [pair[0] for pair in batch])
    item = make([1, 2])
    call = first((item, "label"))
    item[0] = 9
    assert (await call).tolist() == [1, 2]


async def test_a_delay_gathers_calls_until_the_batch_is_full():
    sizes = ae.batched(lambda batch: [len(batch)] * len(batch), max_batch_size=3, max_delay=600)
    calls = []
    for number in range(3):
        calls.append(asyncio.create_task(sizes(number)))
        await asyncio.sleep(0.005)
    assert await asyncio.gather(*calls) == [3, 3, 3]
    assert await ae.batched(max_delay=0.01)(list)(7) == 7
    with pytest.raises(TimeoutError):
        sizes.sync(0, timeout=0.01)
    await ae.drain()  # the batch that all have left does not wait out its delay


async def test_each_instance_has_a_queue_of_its_own(gate):
    class Model:
        __slots__ = ("factor",)
        __hash__ = None

        def __init__(self, factor):
            self.factor = factor

        @ae.batched
        def scale(self, batch):
            if self.factor == 2:
                gate()
            return [self.factor * item for item in batch]

    slow = asyncio.create_task(Model(2).scale(5))
    await until(gate.reached.is_set)
    assert await Model(3).scale(5) == Model(3).scale.sync(5) == 15
    gate.open()
    assert await slow == 10


async def test_a_batch_is_in_no_callers_context_or_group(gate):
    name = contextvars.ContextVar("name", default="fresh")
    function = ae.batched(
        lambda batch: [(name.get(), gate(ae.asarray(item)) + 1) for item in batch], max_batch_size=2, max_delay=600
    )

    async def call(item):
        name.set("caller's")
        with ae.group():
            return await function(item)

    leaver, stayer = asyncio.create_task(call(1)), asyncio.create_task(call(2))
    await until(gate.reached.is_set)
    leaver.cancel()
    await asyncio.wait([leaver])
    gate.open()
    assert await stayer == ("fresh", 3)


async def test_a_batch_runs_at_its_callers_highest_priority(use_executor, gate):
    use_executor([Cpu(1)])
    order = []
    function = ae.batched(lambda batch: order.append(batch) or batch)

    async def urgent():
        with ae.group(priority=1):
            await function("urgent")

    async with anyio.create_task_group() as tasks:
        for call in (ae.to_thread(gate), ae.to_thread(order.append, "other"), function("plain"), urgent()):
            await start(tasks, call)
        gate.open()
    assert order == [["urgent", "plain"], "other"]


async def test_threads_and_calls_on_one_worker_get_their_own_results(use_executor):
    use_executor([Cpu(1)])
    square = ae.batched(lambda batch: np.square(batch))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(square.sync, range(50))) == [number**2 for number in range(50)]
    assert await asyncio.gather(*(ae.to_thread(square.sync, number) for number in range(4))) == [0, 1, 4, 9]


async def test_drain_waits_for_every_queued_item(gate):
    seen = []
    function = ae.batched(lambda batch: gate(seen.extend(batch)) or batch, max_batch_size=1)
    calls = asyncio.gather(*map(function, range(5)))
    await until(gate.reached.is_set)
    draining = ae.drain()
    threading.Timer(0.01, gate.open).start()
    await draining
    assert seen == await calls == list(range(5))


async def test_misuse_is_named():
    for options in ({"max_batch_size": 0}, {"max_delay": -1}, {"max_delay": float("nan")}):
        with pytest.raises(ValueError, match=next(iter(options))):
            ae.batched(**options)
    for options in ({"max_batch_size": 1.5}, {"max_delay": None}):
        with pytest.raises(TypeError, match=next(iter(options))):
            ae.batched(**options)

    @ae.batched
    def recursive(batch):
        """Its own words."""
        if batch == [0]:
            raise RequestError
        return [recursive.sync(0)]

    assert recursive.__doc__ == "Its own words."
    with pytest.raises(RuntimeError, match="cannot call itself"):
        await recursive(1)
