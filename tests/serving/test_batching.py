import asyncio
import contextvars
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.cases import RequestError, growth
from tests.support.tasks import start, until

pytestmark = pytest.mark.usefixtures("executor")


@pytest.fixture
def behind_a_batch(run, gate):
    """Calls ``fn`` batched on the items, which all arrive while another batch runs. Gives outcomes and batches."""

    def call(fn, items, cancelled=(), first=None, **options):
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
                await start(tasks, function(first))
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


@pytest.mark.usefixtures("no_rescue", "nothing_is_long")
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


def test_only_items_with_equal_keys_share_a_batch_and_the_oldest_goes_first(behind_a_batch):
    words = ["a", "bb", "c", "ddd", "ee", "f", "g"]
    results, batches = behind_a_batch(list, words, first="", key=len, max_batch_size=3)
    assert results == words and batches == [["a", "c", "f"], ["bb", "ee"], ["ddd"], ["g"]]


def test_a_batchs_cost_stays_within_the_limit_and_a_costlier_item_runs_alone(behind_a_batch):
    costs = [4, 6, 1, 20, 0, 5, 5, 1]
    results, batches = behind_a_batch(list, costs, first=0, cost=float, max_batch_cost=10)
    assert results == costs and batches == [[4, 6], [1], [20], [0, 5, 5], [1]]


async def test_a_batch_that_is_full_by_size_or_cost_does_not_wait_behind_another_key():
    options = {"max_batch_size": 3, "max_delay": 600, "key": type, "cost": abs, "max_batch_cost": 10}
    sizes = ae.batched(lambda batch: [len(batch)] * len(batch), **options)
    lonely = asyncio.create_task(sizes(0.5))
    assert await asyncio.gather(*map(sizes, [1, 1, 1])) == [3, 3, 3]
    assert await asyncio.gather(*map(sizes, [4, 6])) == [2, 2]
    assert not lonely.done()
    lonely.cancel()


async def test_a_bad_key_or_cost_fails_only_its_caller():
    echo = ae.batched(list, key=lambda pair: pair[0], cost=lambda pair: pair[1], max_batch_cost=5)
    items = [(0, 1), ([], 1), (0, "1"), (0, -1), (0, float("nan")), ()]
    good, *bad = await asyncio.gather(*map(echo, items), return_exceptions=True)
    assert good == (0, 1) and list(map(type, bad)) == [TypeError, TypeError, ValueError, ValueError, IndexError]
    await ae.drain()
    with pytest.raises(ValueError, match="needs cost"):
        ae.batched(max_batch_cost=1)
    with pytest.raises(TypeError, match="key must be a function"):
        ae.batched(key="shape")


async def test_callers_share_a_batch_only_under_equal_scopes_which_then_apply(use_executor):
    use_executor([Cpu(1), Emulated()])

    @ae.batched(max_batch_size=2, max_delay=600)
    def look(batch):
        return [(*batch, ae.current_device()[-5:], ae.current_policy().name, np.geterr()["over"])] * 2

    scopes = [ae.group, lambda: ae.device("GPU:0"), lambda: ae.device_policy("warn"), lambda: np.errstate(over="raise")]

    async def call(number):
        with scopes[number]():
            return await look(number)

    expected = [
        (0, 0, "", "SILENT", "warn"),
        (1, 1, "GPU:0", "SILENT", "warn"),
        (2, 2, "", "WARN", "warn"),
        (3, 3, "", "SILENT", "raise"),
    ]
    assert await asyncio.gather(*map(call, [0, 1, 2, 3] * 2)) == expected * 2


@dataclasses.dataclass
class Record:
    values: object


@pytest.mark.parametrize("make", [list, np.array, ae.asarray, bytearray], ids=lambda make: make.__name__)
@pytest.mark.parametrize("wrap", [Record, lambda values: Record({"values": (values,)})], ids=["flat", "nested"])
async def test_each_attempt_gets_the_items_as_they_were_at_the_call(make, wrap):
    def values_of(item):
        return item.values["values"][0] if type(item.values) is dict else item.values

    @ae.batched(max_batch_size=4, max_delay=600)
    def bump(batch):
        for item in batch:
            values_of(item)[0] += 1
        if any(values_of(item)[0] > 50 for item in batch):
            raise RequestError
        return [int(values_of(item)[0]) for item in batch]

    items = [wrap(make([number])) for number in (1, 2, 99, 3)]
    calls = [bump(item) for item in items]
    values_of(items[0])[0] = 40
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(result) is RequestError or result for result in results] == [2, 3, True, 4]
    assert [int(values_of(item)[0]) for item in items] == [40, 2, 99, 3]


async def test_batches_that_would_wait_for_each_other_are_refused():
    both = threading.Barrier(2, timeout=10)

    def ask(other, batch):
        return batch if batch == ["inner"] else [(both.wait(), other.sync("inner"))[1]]

    left, right = ae.batched(lambda batch: ask(right, batch)), ae.batched(lambda batch: ask(left, batch))
    outcomes = await asyncio.gather(left("outer"), right("outer"), return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["RuntimeError", "str"]


async def test_the_wait_for_a_batch_counts_as_queued():
    echo = ae.batched(list, max_delay=0.05)
    async with ae.request() as request:
        await echo(0)
    assert request.queued_seconds >= 0.05


@pytest.mark.parametrize("what", ["served", "cancelled", "cancelled calls"])
def test_a_backlog_takes_time_in_proportion(what):
    def serve(count):
        release = threading.Event()
        echo = ae.batched(lambda batch: release.wait() and batch, max_batch_size=2, key=lambda item: item % 50)

        async def handle(number):
            async with ae.request(timeout=600):
                await (ae.to_thread(release.wait) if what == "cancelled calls" else echo(number))

        async def main():
            tasks = [asyncio.create_task(handle(number)) for number in range(count)]
            await asyncio.sleep(0)
            if what != "served":
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            release.set()
            await asyncio.wait(tasks)
            await ae.drain()

        asyncio.run(main())

    assert growth(serve, 500) < 25
