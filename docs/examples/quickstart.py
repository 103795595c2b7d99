"""One function with and without ``ae.jit``: the same bits, much sooner, and the event loop keeps running."""

import asyncio
import time

import numpy as np

import asyncexec as ae


def align(a, b):
    """Dynamic time warping: a loop over elements, which NumPy cannot speed up."""
    cost = np.abs(a[:, None] - b)
    cost[0], cost[:, 0] = np.cumsum(cost[0]), np.cumsum(cost[:, 0])
    for i in range(1, len(a)):
        for j in range(1, len(b)):
            cost[i, j] += min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost


async def timed(title, call):
    """Meanwhile the event loop tries to wake up every millisecond."""
    start = time.perf_counter()
    task, beats = asyncio.ensure_future(call), 0
    while not task.done():
        await asyncio.sleep(0.001)
        beats += 1
    seconds = time.perf_counter() - start
    print(f"{title:26}{seconds:7.3f} s, and the event loop ran {beats / seconds:4.0f} times a second")
    return task.result()


async def main():
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    fast = ae.jit(align)
    expected = await timed("NumPy, asyncio.to_thread", asyncio.to_thread(align, a, b))
    await timed("ae.jit, while it compiles", ae.to_thread(fast, a, b))
    result = await timed("ae.jit, the next call", ae.to_thread(fast, a, b))
    print("The same bits:", result.tobytes() == expected.tobytes())
    print(fast.explain())


asyncio.run(main())
