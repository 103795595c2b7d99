"""Array statements under ``ae.jit``: plain NumPy code on plain arrays."""

import asyncio
import importlib.util

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.bench_peers import WORKLOADS, speeds_of
from tests.benchmarks.bench_requests import rate_of
from tests.benchmarks.bench_service import ROUNDS, run_round
from tests.benchmarks.memory import in_fresh_process
from tests.benchmarks.timing import Row, show, take_turns
from tests.benchmarks.workloads import SIXTEEN, normal
from tests.support.checks import assert_same_bits
from tests.support.examples import load_model, make_batch

SPEED = "times NumPy's speed"
CLIENTS = 8


def compare(title, function, arguments, at_least=None, rounds=21, times=1):
    fast = ae.jit(function, wait=True)
    assert_same_bits(fast(*arguments), function(*arguments))
    sides = {"NumPy": function, "ae.jit": fast}
    t = take_turns(
        {name: lambda f=f: [f(*arguments) is None for _ in range(times)] for name, f in sides.items()}, rounds
    )
    return Row(title, t["NumPy"] / t["ae.jit"], SPEED, show({name: t[name] / times for name in t}), at_least=at_least)


def sixteen_ops():
    row = compare(SIXTEEN[0], SIXTEEN[1], (np, *SIXTEEN[2]()), at_least=5)
    for module in filter(importlib.util.find_spec, ("numba", "jax")):
        speeds = in_fresh_process(speeds_of, module, WORKLOADS.index(SIXTEEN))
        row.detail += "".join(f"; {peer} {speed:.3g} times" for peer, speed in speeds.items())
    return row


def three_ops(a, b):
    return 0.5 * (a + b) - a


def every_size():
    for size in (2**8, 2**10, 2**13, 2**17, 2**20):
        yield compare(f"Three ops on {size:,}", three_ops, normal(2, size, np.float64), times=2**20 // size // 8 + 1)


def transformer():
    yield compare("The transformer on 16 sentences of 64 tokens", load_model(), make_batch(16, 64), 1.5, rounds=15)
    yield compare("The transformer on 1 sentence of 16 tokens", load_model(), make_batch(1, 16), 1.0, rounds=100)


def adjust_photo(photo, exposure=1.2, contrast=1.1, saturation=1.3):
    colour = photo.astype(np.float32) / 255 * exposure
    grey = (0.299 * colour[..., 0] + 0.587 * colour[..., 1] + 0.114 * colour[..., 2])[..., None]
    colour = (grey + saturation * (colour - grey) - 0.5) * contrast + 0.5
    return (np.clip(colour, 0, 1) ** 0.9 * 255 + 0.5).astype(np.uint8)


def normal_probability(x):
    """Abramowitz and Stegun's formula 26.2.17."""
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = 0.3989422804 * np.exp(-0.5 * x * x) * series
    return np.where(x < 0, tail, 1 - tail)


def price_options(spot, strike, years, rate=0.03, volatility=0.25):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    return spot * normal_probability(d1) - strike * np.exp(-rate * years) * normal_probability(d1 - spread)


def shade_tile(heights, cell=30.0, azimuth=5.5, altitude=0.8):
    east = (heights[1:-1, 2:] - heights[1:-1, :-2]) / (2 * cell)
    south = (heights[2:, 1:-1] - heights[:-2, 1:-1]) / (2 * cell)
    slope, aspect = np.arctan(np.sqrt(east * east + south * south)), np.arctan2(south, -east)
    light = np.sin(altitude) * np.cos(slope) + np.cos(altitude) * np.sin(slope) * np.cos(azimuth - aspect)
    return (255 * np.clip(light, 0, 1)).astype(np.uint8)


def compare_handler(title, handler, *arguments):
    fast = ae.jit(handler, wait=True)
    assert_same_bits(fast(*arguments), handler(*arguments))

    def ours():
        async def handle(_):
            async with ae.request(timeout=30):
                return await ae.to_thread(fast, *arguments)

        return handle

    def two_threads():
        room = asyncio.Semaphore(2)

        async def handle(_):
            async with asyncio.timeout(30), room:
                return await asyncio.to_thread(handler, *arguments)

        return handle

    rates = np.median([[run_round(rate_of(side, CLIENTS)) for side in (ours, two_threads)] for _ in range(ROUNDS)], 0)
    detail = f"ae.jit {rates[0]:.0f}, two threads {rates[1]:.0f} a second"
    return Row(f"{title}, {CLIENTS} clients", rates[0] / rates[1], "times two plain threads", detail, at_least=1.25)


def handlers():
    numbers = np.random.default_rng(0)
    yield compare_handler("Adjusting a photo", adjust_photo, numbers.integers(256, size=(768, 1024, 3), dtype=np.uint8))
    yield compare_handler("Pricing options", price_options, *numbers.uniform(0.5, 2, (3, 200_000)))
    heights = numbers.normal(size=(514, 514)).cumsum(axis=0).cumsum(axis=1).astype(np.float32)
    yield compare_handler("Shading a map tile", shade_tile, heights)


def run():
    with ae.Executor([Cpu()]):
        yield sixteen_ops()
        yield from every_size()
        yield from transformer()
    yield from handlers()
