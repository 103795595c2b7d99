"""Serving under load, beside a pool of two plain threads. The executor has two workers."""

import asyncio
import contextlib
import functools
import itertools
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.bench_service import at_random_moments
from tests.benchmarks.memory import in_fresh_process, peak_resident_bytes, resident_bytes
from tests.benchmarks.timing import Row, show, take_turns
from tests.support.examples import SAMPLE, import_example, load_model

WORKERS = 2
SPEED = "times the pool's speed"
# The ways to hand a function of one array to ``to_thread``.
WAYS = {
    "plain arrays": lambda function: function,
    "handles": lambda function: functools.wraps(function)(lambda x: function(ae.asarray(x, copy=False))),
    "jit": ae.jit,
}


@contextlib.contextmanager
def both_sides():
    """Gives a function that runs a coroutine. The loop's own pool is the rival."""
    with ae.Executor([Cpu(WORKERS)]), asyncio.Runner() as runner:
        runner.get_loop().set_default_executor(ThreadPoolExecutor(WORKERS))
        yield runner.run


async def ours(name, function, x, timeout=60):
    async with ae.request(timeout=timeout, name=name):
        return await ae.to_thread(function, x)


async def pool(name, function, x, timeout=60):
    async with asyncio.timeout(timeout):
        return await asyncio.to_thread(function, x)


async def back_to_back(clients, count, handle):
    """The seconds in which the clients get ``count`` answers."""
    numbers, start = iter(range(count)), time.perf_counter()

    async def client():
        for _ in numbers:
            await handle()

    await asyncio.gather(*(client() for _ in range(clients)))
    return time.perf_counter() - start


def features(signal):
    spectrum = np.abs(np.fft.rfft((signal - signal.mean()) * np.hanning(len(signal))))
    return float(np.log1p(spectrum).std()), int(spectrum.argmax())


def compare_short_handler(count=300):
    signal = np.random.default_rng(0).standard_normal(8192)
    alone = take_turns({"alone": lambda: features(signal)}, rounds=50)
    with both_sides() as run:
        assert run(ours("short", features, signal)) == features(signal)
        sides = {
            name: lambda serve=serve: run(back_to_back(8, count, lambda: serve("short", features, signal)))
            for name, serve in [("asyncexec", ours), ("pool", pool)]
        }
        times = {name: seconds / count for name, seconds in take_turns(sides, rounds=25).items()}
    title = "A handler of under a millisecond on plain arrays, 8 clients"
    return Row(title, times["pool"] / times["asyncexec"], SPEED, show(times | alone) + " a request", at_least=0.95)


def compare_tokens(count=16):
    gpt2 = import_example("gpt2")
    model = gpt2.load()
    prompt = list(model.tokenizer.encode("The best way to learn a language is").ids)

    async def streamed(generate, model):
        async with ae.request(), ae.stream(generate, model, prompt, count) as tokens:
            return [token async for token in tokens]

    async def rival():
        tokens, found = gpt2.generate(model, prompt, count), []
        while (token := await asyncio.to_thread(next, tokens, None)) is not None:
            found.append(token)
        return found

    with both_sides() as run:
        compiled, handles = ae.jit(gpt2.generate), model.convert(lambda array: ae.asarray(array, copy=False))
        sides = {
            "plain arrays": lambda: run(streamed(gpt2.generate, model)),
            "handles": lambda: run(streamed(gpt2.generate, handles)),
            "jit": lambda: run(streamed(compiled, model)),
            "pool": lambda: run(rival()),
        }
        assert len({tuple(side()) for side in sides.values()}) == 1
        times = take_turns(sides, rounds=7)
    best = min(WAYS, key=times.get)
    title = f"{count} tokens from distilgpt2 through stream, one client, the best way ({best})"
    return Row(title, times["pool"] / times[best], SPEED, show(times), at_least=1)


def develop(x):
    """An image's gamma and levels, twice."""
    for _ in range(2):
        x = np.where(x <= 0.04, x / 12.92, ((x + 0.055) / 1.055) ** 2.4) + 0.3
        x = x / float(x.max())
    return float(x.sum())


def image():
    return np.random.default_rng(0).random((1000, 1000, 3), np.float32)


def peak_in_a_burst(way):
    """Bytes above the idle process."""
    serve, function = (pool, develop) if way == "pool" else (ours, WAYS[way](develop))
    pixels = image()

    async def burst():
        await asyncio.gather(*(serve("large", function, pixels) for _ in range(48)))

    with both_sides() as run:
        idle = resident_bytes()
        run(burst())
    return peak_resident_bytes() - idle


def compare_memory():
    rival = in_fresh_process(peak_in_a_burst, "pool")
    for way in WAYS:
        peak = in_fresh_process(peak_in_a_burst, way)
        detail = f"asyncexec {peak / 2**20:.0f} MiB, pool {rival / 2**20:.0f} MiB, above the idle process"
        yield Row(f"Peak memory for 48 images at once, {way}", peak / rival, "times the pool's", detail, at_most=1.3)


def best_match(table):
    return int(np.abs(table - table[:20].mean(axis=0)).sum(axis=1).argmin())


def compare_overload(way, seconds=4):
    """Images come at twice the rate that can be served, and each may take as long as 20 would at that capacity."""
    pixels, table = image(), np.random.default_rng(0).random((45_000, 64), np.float32)
    large, small = WAYS[way](develop), WAYS[way](best_match)

    async def ask_small(due):
        await ours("small", small, table)
        return time.perf_counter() - due

    async def ask_large(timeout, due):
        with contextlib.suppress(TimeoutError):
            await ours("large", large, pixels, max(0, due + timeout - time.perf_counter()))
            return time.perf_counter() - due <= timeout
        return False

    async def measure():
        alone = statistics.median([await ask_small(time.perf_counter()) for _ in range(40)])
        await back_to_back(4, 8, lambda: ours("large", large, pixels))
        capacity = 40 / await back_to_back(4, 40, lambda: ours("large", large, pixels))
        load = functools.partial(at_random_moments, 2 * capacity, seconds, functools.partial(ask_large, 20 / capacity))
        start = time.perf_counter()
        rate = sum(await load()) / (time.perf_counter() - start)
        _, latencies = await asyncio.gather(load(), at_random_moments(10, seconds, ask_small))
        return alone, statistics.median(latencies), rate, capacity

    with both_sides() as run:
        alone, loaded, rate, capacity = run(measure())
    title = f"A short route at p50 beside twice the load, with no priority, {way}"
    yield Row(title, loaded / alone, "times its time alone", show({"loaded": loaded, "alone": alone}), at_most=4)
    detail = f"{rate:.1f} of {capacity:.1f} a second"
    yield Row(f"Answered in time at twice the load, {way}", 100 * rate / capacity, "% of capacity", detail, at_least=90)


def embed_for(clients, count=60):
    """Answers a second, and some of the answers."""
    minilm, model = import_example("minilm"), load_model()
    lines = SAMPLE.read_text(encoding="utf-8").splitlines()
    batches = [minilm.pad(model.tokenize(lines[start : start + 4])[0]) for start in range(0, 20, 4)]
    turns = itertools.cycle(batches)
    with both_sides() as run:
        answers = np.concatenate([model(*batch) for batch in batches])
        seconds = run(back_to_back(clients, count, lambda: ours("embed", lambda batch: model(*batch), next(turns))))
    return count / seconds, answers


def compare_blas_threads(clients):
    rates, answers = {1: [], WORKERS: []}, {}
    for _, threads in itertools.product(range(3), rates):
        with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS=str(threads)):
            rate, answers[threads] = in_fresh_process(embed_for, clients)
        rates[threads].append(rate)
    one, several = map(statistics.median, rates.values())
    gaps = np.abs(answers[1] - answers[WORKERS])
    detail = f"{one:.1f} and {several:.1f} a second; {np.mean(gaps > 0):.0%} of the numbers differ, by {gaps.max():.1g}"
    title = f"OPENBLAS_NUM_THREADS=1, embedding four sentences a request, {clients} at a time"
    return Row(title, one / several, f"times the speed on {WORKERS} BLAS threads", detail)


def run():
    yield compare_short_handler()
    yield compare_tokens()
    yield from compare_memory()
    for way in WAYS:
        yield from compare_overload(way)
    yield compare_blas_threads(1)
    yield compare_blas_threads(8)
