"""What works under asyncio.to_thread works here, and a burst is bounded."""

import asyncio
import contextlib
import contextvars
import dataclasses
import gc
import signal
import threading
import time
import weakref

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp
from tests.support.harness import (
    call,
    isolated,
    on_linux,
    serve,
    together,
    two_workers,  # noqa: F401
    within,
)

pytestmark = pytest.mark.usefixtures("two_workers")


# Threads


def test_a_burst_does_not_start_every_call_at_once():
    """Each call that has begun holds a thread and its arrays. ThreadPoolExecutor(2) would have two."""
    begun, most = set(), []

    def work(seed):
        begun.add(seed)
        most.append(len(begun))
        x = ae.asarray(np.full(500_000, float(seed)))
        for _ in range(6):
            x = np.tanh(x) + float(x.mean())
        total = float(x.sum())
        begun.remove(seed)
        return total

    async def handle(seed):
        async with ae.request(timeout=30):
            return await ae.to_thread(work, seed)

    async def main():
        await asyncio.gather(*map(handle, range(48)))

    serve(main)
    assert max(most) <= 8


def test_a_small_request_is_not_held_up_by_large_ones():
    """A product of a few milliseconds, on a line of its own."""
    rng = np.random.default_rng(0)
    pixels, factors = rng.random(2_400_000, np.float32), rng.random((100_000, 64), np.float32)
    ended = []

    def develop(x):
        for _ in range(4):
            x = np.where(x <= 0.04, x / 12.92, ((x + 0.055) / 1.055) ** 2.4) + 0.3
            x = x / float(x.max())
        return float(x.sum())

    def best(table):
        return int((table @ table[:20].mean(axis=0)).argmax())

    async def large(x):
        async with ae.request(timeout=60):
            await ae.to_thread(develop, x)
        ended.append(1)

    async def main():
        x, table = ae.asarray(pixels), ae.asarray(factors)
        everyone = asyncio.gather(*(large(x) for _ in range(16)))
        while not ended:
            await asyncio.sleep(0.005)
        before = len(ended)
        async with ae.request(timeout=60):
            await ae.to_thread(best, table)
        overtaken_by = len(ended) - before
        await everyone
        return overtaken_by

    assert serve(main) <= 4


@isolated
def test_streams_that_hold_a_lock_across_yields_take_turns():
    lock = threading.Lock()

    def tokens():
        with lock:
            yield from range(3)

    async def client():
        async with ae.stream(tokens) as values:
            return [value async for value in values]

    assert asyncio.run(within(4, client(), client(), client())) == [[0, 1, 2]] * 3


def test_calls_that_go_back_through_the_loop_to_to_thread_do_not_deadlock():
    both_running = threading.Barrier(2)

    async def handler():
        loop = asyncio.get_running_loop()

        def outer():
            both_running.wait(5)
            return asyncio.run_coroutine_threadsafe(ae.to_thread(lambda: 1), loop).result(timeout=2)

        return await ae.to_thread(outer)

    assert together(handler(), handler()) == [1, 1]


@isolated
def test_a_stream_can_hold_a_reentrant_lock_across_a_yield():
    lock, release = threading.RLock(), threading.Event()

    def tokens():
        with lock:
            yield 1

    async def main():
        async with ae.stream(tokens) as values:
            assert await anext(values) == 1
            other_call = asyncio.create_task(ae.to_thread(release.wait, 3))
            await asyncio.sleep(0.1)
            assert [value async for value in values] == []
        release.set()
        await other_call

    asyncio.run(main())


def test_a_paused_streams_thread_local_mode_does_not_reach_other_calls():
    torch = pytest.importorskip("torch")

    def tokens():
        with torch.no_grad():
            yield from range(3)

    both_running = threading.Barrier(2)

    def records_gradients():
        both_running.wait(5)
        return torch.is_grad_enabled()

    async def main():
        async with ae.stream(tokens) as stream:
            await anext(stream)
            return await asyncio.gather(ae.to_thread(records_gradients), ae.to_thread(records_gradients))

    assert asyncio.run(main()) == [True, True]


# Batches


@isolated
def test_batched_functions_that_call_each_other_do_not_deadlock():
    @ae.batched
    def even(numbers):
        return [n == 0 or odd.sync(n - 1) for n in numbers]

    @ae.batched
    def odd(numbers):
        return [n != 0 and even.sync(n - 1) for n in numbers]

    with contextlib.suppress(RuntimeError):  # a refusal will do, as for a direct call of itself
        assert even.sync(2, timeout=3)


@isolated
def test_a_batch_goes_on_when_the_caller_with_a_stalled_input_times_out():
    double = ae.batched(lambda rows: np.stack(rows) * 2, max_delay=0.05)
    never = threading.Event()

    async def stalled():
        with contextlib.suppress(TimeoutError):
            async with ae.request(timeout=0.5):
                await double(ae.submit(lambda: never.wait() * np.ones(3)))

    assert asyncio.run(within(3, stalled(), double(np.ones(3))))[1].tolist() == [2, 2, 2]


def test_a_batch_that_is_run_again_gets_its_arrays_unchanged():
    @ae.batched(max_batch_size=3, max_delay=1)
    def centred(rows):
        for row in rows:
            row -= 1
        return np.stack(rows)  # raises unless the lengths agree

    results = asyncio.run(within(5, centred(np.ones(2)), centred(np.ones(2)), centred(np.ones(3))))
    assert [row.tolist() for row in results] == [[0, 0], [0, 0], [0, 0, 0]]


def test_a_bad_item_fails_only_its_caller_when_results_are_dataclasses():
    @dataclasses.dataclass
    class Answer:
        price: object

    prices = xnp.array([10.0, 20.0])

    @ae.batched(max_batch_size=2, max_delay=5)
    def look_up(keys):
        return [Answer(price) for price in prices[xnp.array(keys)]]

    good, _ = together(look_up(1), look_up(9))
    assert float(good.price) == 20.0


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_batch_obeys_the_errstate_of_its_only_caller():
    @ae.batched
    def grow(items):
        return xnp.exp(xnp.stack(items))

    with xnp.errstate(over="raise"), pytest.raises(FloatingPointError):
        grow.sync(np.array([1000.0]))


# Results and figures


def test_handles_in_a_returned_dataclass_come_back_as_arrays():
    """As they do in tuples, lists and dicts. orjson would refuse a Handle."""

    @dataclasses.dataclass
    class Result:
        scores: np.ndarray

    assert isinstance(call(lambda x: Result(x * 2), np.arange(4.0)).scores, np.ndarray)


def backlog():
    """Twenty requests of 50 ms on two workers. Gives stats() in the middle, and the last request's figures."""

    async def handle():
        start = time.perf_counter()
        async with ae.request(timeout=10) as request:
            await ae.to_thread(time.sleep, 0.05)
        return time.perf_counter() - start, request.queued_seconds, request.busy_seconds

    async def main():
        everyone = asyncio.gather(*(handle() for _ in range(20)))
        await asyncio.sleep(0.1)
        return ae.current_executor().stats(), (await everyone)[-1]

    return serve(main)


def test_a_requests_figures_account_for_its_wait_for_a_thread():
    _, (wall, queued, busy) = backlog()
    assert queued + busy > 0.5 * wall


def test_stats_show_a_backlog_of_calls():
    stats, _ = backlog()
    assert stats.running_calls >= 1 and stats.waiting_calls >= 1


def test_sync_request_as_a_fastapi_dependency_times_out_or_complains():
    """FastAPI enters a `def` dependency and runs the handler in different copies of the context."""
    fastapi = pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    app = fastapi.FastAPI()

    def budget():
        with ae.sync.request(timeout=0.05):
            yield

    @app.get("/", dependencies=[fastapi.Depends(budget)])
    def slow():
        x = ae.asarray(np.ones(4))
        for _ in range(100):
            x = x + 1
            time.sleep(0.003)
        return float(x[0])

    with TestClient(app) as client, pytest.raises((RuntimeError, TimeoutError)):
        client.get("/")


# Cancellation and signals


def test_one_requests_timeout_spares_a_shielded_task_that_another_awaits():
    def load():
        time.sleep(0.4)
        return xnp.ones(4).sum()

    loading = []

    async def handler(timeout):
        async with ae.request(timeout=timeout):
            if not loading:
                loading.append(asyncio.create_task(ae.to_thread(load)))
            return await asyncio.shield(loading[0])

    hasty, patient = together(handler(0.1), handler(30))
    assert isinstance(hasty, TimeoutError)
    assert patient == 4


def test_except_exception_does_not_swallow_a_timeout():
    """asyncio.CancelledError is a BaseException for this reason: a loop that logs and skips bad items runs on."""
    skipped = []

    def each(x):
        for i in range(100):
            try:
                time.sleep(0.002)
                float(x + i)
            except Exception as error:
                skipped.append(error)

    async def main():
        with contextlib.suppress(TimeoutError):
            async with ae.request(timeout=0.02):
                await ae.to_thread(each, ae.asarray(1.0))

    serve(main)
    assert not skipped


@on_linux
@isolated
def test_a_batched_function_still_answers_after_ctrl_c():
    echo = ae.batched(lambda items: items)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for attempt in range(500):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 2e-5 * (1 + attempt % 50))
            for _ in range(50):
                echo.sync(0, timeout=3)
            signal.setitimer(signal.ITIMER_REAL, 0)
        assert echo.sync(attempt, timeout=3) == attempt


@isolated
def test_a_call_that_is_cancelled_in_the_queue_lets_go_of_its_callers_context():
    body, bodies, release = contextvars.ContextVar("body"), [], threading.Event()

    async def handler():
        body.set(np.ones(10))
        bodies.append(weakref.ref(body.get()))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ae.to_thread(abs, 1), 0.001)

    async def main():
        long_calls = [asyncio.create_task(ae.to_thread(release.wait, 5)) for _ in range(3)]
        for _ in range(50):
            await asyncio.create_task(handler())
        gc.collect()
        kept = sum(reference() is not None for reference in bodies)
        release.set()
        await asyncio.gather(*long_calls)
        return kept

    kept = asyncio.run(main())
    assert kept < 5, f"{kept} of 50 are still alive"
