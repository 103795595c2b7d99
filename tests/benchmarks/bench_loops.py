"""Compiled loops: their speed on tiny arrays, the cost of a call, and how they behave beside an event loop."""

import asyncio
import contextlib
import statistics
import time

import numpy as np

import asyncexec as ae
from tests.benchmarks.timing import Row, duration, show, take_turns


def kalman_filter(readings):
    motion, sensor, noise = np.array([[1.0, 0.1], [0, 1]]), np.eye(2), np.eye(2) * 0.5
    x, spread, states = np.zeros(2), np.eye(2), np.empty_like(readings)
    for step, reading in enumerate(readings):
        x = motion @ x
        spread = motion @ spread @ motion.T + 0.01 * np.eye(2)
        gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + noise)
        x = x + gain @ (reading - sensor @ x)
        spread = (np.eye(2) - gain @ sensor) @ spread
        states[step] = x
    return states


def smooth(a, sweeps):
    for _ in range(sweeps):
        for i in range(1, len(a)):
            a[i] = 0.5 * (a[i] + a[i - 1])


def nothing(x):
    pass


async def loop_delay(to_thread, function, sweeps):
    """At p99, beside two calls."""
    calls = asyncio.gather(*(to_thread(function, np.ones(10_000), sweeps) for _ in range(2)))
    delays = []
    while not calls.done():
        start = time.perf_counter()
        await asyncio.sleep(0.002)
        delays.append(time.perf_counter() - start - 0.002)
    return np.quantile(delays, 0.99)


async def time_to_stop(function):
    ended = []

    def work():
        try:
            function(np.ones(10_000), 100_000)
        finally:
            ended.append(time.perf_counter())

    deadline = time.perf_counter() + 0.05
    with contextlib.suppress(TimeoutError):
        async with ae.request(timeout=0.05):
            await ae.to_thread(work)
    await ae.drain()
    return ended[0] - deadline


def run():
    readings, compiled = np.random.default_rng(0).normal(size=(2000, 2)), ae.jit(kalman_filter, wait=True)
    assert compiled(readings).tobytes() == kalman_filter(readings).tobytes()
    seconds = take_turns({"NumPy": lambda: kalman_filter(readings), "jit": lambda: compiled(readings)})
    work = "A Kalman filter on 2 by 2 matrices"
    yield Row(work, seconds["NumPy"] / seconds["jit"], "times NumPy's speed", show(seconds), at_least=8)

    sides = {"plain": nothing, "jit": ae.jit(nothing)}
    seconds = take_turns({name: lambda f=f: [f(1) for _ in range(10_000)] for name, f in sides.items()})
    extra = (seconds["jit"] - seconds["plain"]) * 100
    yield Row("Calling a function that does nothing", extra, "µs more", show(seconds), at_most=1)

    fast = ae.jit(smooth, wait=True)
    fast(np.ones(10), 2)
    turns = [
        (asyncio.run(loop_delay(asyncio.to_thread, smooth, 150)), asyncio.run(loop_delay(ae.to_thread, fast, 25_000)))
        for _ in range(3)
    ]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    detail = show({"asyncio.to_thread": theirs, "jit": ours})
    yield Row("The event loop's delay at p99, beside two loops", ours / theirs, "of the other's", detail, at_most=0.1)

    delays = [asyncio.run(time_to_stop(fast)) for _ in range(21)]
    detail = f"the median; at worst {duration(max(delays))}"
    yield Row("From a timeout until a compiled loop stops", statistics.median(delays) * 1e3, "ms", detail, at_most=5)
