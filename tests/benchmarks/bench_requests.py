"""Whole requests, beside the best that a careful user writes with ``asyncio.to_thread``.

Where a semaphore might help the rival, it runs with several sizes of one and with none, and its best counts.
"""

import asyncio
import contextlib
import itertools
import time
import tracemalloc

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks import bench_service
from tests.benchmarks.bench_service import LARGE, ROUND_SECONDS, ROUNDS, at_random_moments, data, run_round, work
from tests.benchmarks.timing import Row, duration, show, take_turns
from tests.support.cases import traced_memory
from tests.support.checks import assert_same_bits
from tests.support.examples import SAMPLE, import_example, load_model

SPEED = "times the rival's speed"
TABLE_SHAPE = (100_000, 128)


def without_copy(array):
    return ae.asarray(array, copy=False)


def compare_calls(title, ours, rival, at_least, rounds):
    """Two async functions that must give the same bits, on one executor and loop."""
    with ae.Executor([Cpu()]), asyncio.Runner() as runner:
        assert_same_bits(runner.run(ours()), runner.run(rival()))
        times = take_turns({"asyncexec": lambda: runner.run(ours()), "to_thread": lambda: runner.run(rival())}, rounds)
    return Row(title, times["to_thread"] / times["asyncexec"], SPEED, show(times), at_least=at_least)


def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
    return u


def compare_stencil(side, steps, at_least):
    grid = np.random.default_rng(0).random((side, side))
    return compare_calls(
        f"{steps} steps of a stencil, {side} by {side}",
        lambda: ae.to_thread(lambda: heat(ae.asarray(grid), steps)),
        lambda: asyncio.to_thread(lambda: heat(grid.copy(), steps)),
        at_least,
        rounds=3 * ROUNDS,
    )


async def rate_of(make_handler, clients):
    """Answers a second, while the clients send requests back to back."""
    handle, numbers = make_handler(), itertools.count()
    await handle(0)
    start = time.perf_counter()

    async def client():
        while time.perf_counter() < start + ROUND_SECONDS:
            await handle(next(numbers))

    await asyncio.gather(*(client() for _ in range(clients)))
    return next(numbers) / (time.perf_counter() - start)


def compare_rates(title, ours, rival, clients, at_least):
    """``ours()`` and ``rival(room)`` make a handler of a request's number."""
    sides = {"asyncexec": ours, "to_thread": lambda: rival(contextlib.nullcontext())}
    for size in (1, 2) if clients > 1 else ():
        sides[f"{size} at a time"] = lambda size=size: rival(asyncio.Semaphore(size))
    rates = {name: [] for name in sides}
    for _, name in itertools.product(range(ROUNDS), sides):
        rates[name].append(run_round(rate_of(sides[name], clients)))
    rates = {name: np.median(found) for name, found in rates.items()}
    detail = ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items()) + " a second"
    return Row(title, rates.pop("asyncexec") / max(rates.values()), SPEED, detail, at_least=at_least)


def compare_embedding(clients, at_least):
    """The server's handler, without HTTP: that costs both sides the same, and its clients would need cores too."""
    server, minilm, model = import_example("server"), import_example("minilm"), load_model()
    lines = SAMPLE.read_text(encoding="utf-8").splitlines()

    def ours():
        embedder = server.Embedder(model)

        async def handle(number):
            async with ae.request(timeout=30, max_wait=1):
                return await embedder.embed([lines[number % len(lines)]])

        return handle

    def rival(room):
        async def handle(number):
            async with asyncio.timeout(30), room:
                texts = [lines[number % len(lines)]]
                return await asyncio.to_thread(lambda: model(*minilm.pad(model.tokenize(texts)[0])))

        return handle

    title = f"The embedding server's handler, {clients} client{'s' * (clients > 1)}"
    return compare_rates(title, ours, rival, clients, at_least)


def vectors(rows=TABLE_SHAPE[0]):
    return np.random.default_rng(rows).standard_normal((rows, TABLE_SHAPE[1]), np.float32)


def compare_batched_search():
    table, queries = vectors(), vectors(256)

    def ours():
        rows = without_copy(table)
        nearest = ae.batched(lambda batch: (np.stack(batch) @ rows.T).argmax(axis=1))

        async def handle(number):
            async with ae.request():
                return await nearest(queries[number % 256])

        return handle

    def rival(room):
        async def handle(number):
            async with room:
                return await asyncio.to_thread(lambda: (table @ queries[number % 256]).argmax())

        return handle

    return compare_rates("Search of 100,000 by 128 float32, 32 clients, batched", ours, rival, 32, 5)


def updating_variable(table):
    variable, queries = ae.Variable(table), vectors(256)

    async def handle(number):
        query = queries[number % 256]
        async with ae.request():
            variable.assign_at(number % len(table), query)
            return await (variable @ query).argmax()

    return handle


async def growth_while_updating(table):
    """The most bytes of arrays, beyond the variable's own."""
    handle = updating_variable(table)
    await handle(0)
    with traced_memory():
        await rate_of(lambda: handle, 32)
        return tracemalloc.get_traced_memory()[1]


def compare_updated_search():
    table, queries = vectors(), vectors(256)

    def rival():
        def update_and_search(number):
            query = table[number % len(table)] = queries[number % 256]
            return (table @ query).argmax()

        lock = asyncio.Lock()  # or a search could see half of a row

        async def handle(number):
            async with lock:
                return await asyncio.to_thread(update_and_search, number)

        return handle

    title = "The same, unbatched, with a row update before each search"
    rates = {"asyncexec": [], "to_thread under a lock": []}
    for _ in range(ROUNDS):
        rates["asyncexec"].append(run_round(rate_of(lambda: updating_variable(table), 32)))
        rates["to_thread under a lock"].append(run_round(rate_of(rival, 32)))
    ours, theirs = map(np.median, rates.values())
    detail = f"asyncexec {ours:.0f}, to_thread under a lock {theirs:.0f} a second"
    yield Row(title, ours / theirs, SPEED, detail, at_least=0.9)
    growth = run_round(growth_while_updating(table))
    detail = f"{growth / 2**20:.0f} MiB, beside a table of {table.nbytes / 2**20:.0f} MiB"
    yield Row("The memory that this adds at its peak", growth / table.nbytes, "tables", detail, at_most=0.5)


async def serve(x, timeout=None):
    async with ae.request(timeout=timeout):
        return await ae.to_thread(work, without_copy(x))


def compare_burst():
    async def burst(serve):
        await serve(data(4 * LARGE))
        start = time.perf_counter()

        async def answered_after():
            await serve(data(4 * LARGE))
            return time.perf_counter() - start

        times = await asyncio.gather(*(answered_after() for _ in range(32)))
        return np.mean(times) / max(times), min(times), max(times)

    share, first, last = np.median([run_round(burst(serve)) for _ in range(2 * ROUNDS)], axis=0)
    detail = show({"the first": first, "the last": last})
    return Row("The mean answer of 32 equal requests at once", share, "of the last one's time", detail, at_most=0.58)


def compare_overload():
    """A request may take as long as 20 would at capacity. Its time counts from when it was due."""

    async def share_answered():
        capacity = await rate_of(lambda: lambda _: serve(data(LARGE)), 8)
        timeout = 20 / capacity

        async def request(due):
            with contextlib.suppress(TimeoutError):
                await serve(data(LARGE), max(0, due + timeout - time.perf_counter()))
                return time.perf_counter() - due <= timeout
            return False

        start = time.perf_counter()
        answered = sum(await at_random_moments(2 * capacity, 2 * ROUND_SECONDS, request))
        return answered / (time.perf_counter() - start), capacity

    rate, capacity = np.mean([run_round(share_answered()) for _ in range(2 * ROUNDS)], axis=0)
    title = "Answered in time at twice the load, with only a timeout set"
    return Row(title, 100 * rate / capacity, "% of capacity", f"{rate:.0f} of {capacity:.0f} a second", at_least=92)


def measure_stopping():
    async def overrun(grid, timeout):
        deadline = time.perf_counter() + timeout
        with contextlib.suppress(TimeoutError):
            async with ae.request(timeout=timeout):
                await ae.to_thread(heat, ae.asarray(grid), 10**9)
        await ae.drain()
        return time.perf_counter() - deadline

    grids = {side: np.random.default_rng(0).random((side, side)) for side in (128, 768, 2048)}
    times = {
        f"{side} by {side}": np.median([run_round(overrun(grid, 0.1 + turn / 97)) for turn in range(3 * ROUNDS)])
        for side, grid in grids.items()
    }
    detail = "stencils, " + ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items())
    return Row("From a timeout until the request uses no CPU", 1e3 * max(times.values()), "ms", detail, at_most=10)


def run():
    yield compare_stencil(128, 1000, at_least=0.85)
    yield compare_stencil(768, 50, at_least=2)
    yield compare_embedding(1, at_least=0.9)
    yield compare_embedding(32, at_least=2)
    yield compare_batched_search()
    yield from compare_updated_search()
    yield compare_burst()
    yield compare_overload()
    sides = {**bench_service.SIDES, "asyncexec": serve}
    title = "A small request at p99, among 16 large ones"
    yield bench_service.compare_p99(title, bench_service.small_latencies, 16, sides, at_most=0.2)
    yield measure_stopping()
