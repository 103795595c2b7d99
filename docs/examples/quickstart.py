"""The same NumPy function on arrays and on handles: the same bits, sooner, and the event loop keeps running."""

import asyncio
import time

import numpy as np

import asyncexec as ae


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


async def heartbeat(beats):
    while True:
        await asyncio.sleep(0.001)
        beats.append(time.perf_counter())


async def main():
    array = np.random.default_rng(0).standard_normal(20_000_000, dtype=np.float32)
    x = ae.asarray(array)
    beats = []
    beating = asyncio.create_task(heartbeat(beats))

    start = time.perf_counter()
    expected = gelu(array)
    print(f"NumPy:     {time.perf_counter() - start:.3f} s, with {len(beats)} heartbeats of the event loop")

    start = time.perf_counter()
    y = gelu(x)  # nine ops are enqueued, and nothing waits
    print(f"           {y!r}")
    result = await y
    print(f"asyncexec: {time.perf_counter() - start:.3f} s, with {len(beats)} heartbeats of the event loop")

    print("The same bits:", result.tobytes() == expected.tobytes())
    beating.cancel()


async def run():
    async with ae.Executor([ae.devices.Cpu()]):
        await main()


asyncio.run(run())
