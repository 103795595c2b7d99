"""Copies beside kernels, the price of an open profile, and the event loop during a checkpoint."""

import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.benchmarks.timing import Row, show, take_turns


def overlap():
    nap = ae.op(lambda x: x, name="nap", infer=lambda x: x)
    nap.kernel("GPU")(lambda x: time.sleep(0.005) or x)

    def pipeline(execution):
        with ae.Executor([Cpu(1), Emulated(copy_seconds=0.005)], execution=execution):
            ae.sync.wait(*(nap(np.ones(4)) for _ in range(20)))

    seconds = take_turns({"in turn": lambda: pipeline("blocking"), "overlapped": lambda: pipeline("auto")}, rounds=5)
    speedup = seconds["in turn"] / seconds["overlapped"]
    return Row("20 emulated copies and kernels, 5 ms each", speedup, "times faster", show(seconds), at_least=1.5)


def profiling():
    def small_ops():
        x = ae.asarray(np.ones(16))
        for _ in range(5000):
            x = x + 1

    def profiled():
        with ae.profile():
            small_ops()

    with ae.Executor([Cpu()]):
        seconds = take_turns({"off": small_ops, "on": profiled})
    return Row("5,000 small ops under a profile", seconds["on"] / seconds["off"], "times the time", show(seconds))


async def longest_pause(work):
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start)
    await task
    return longest


def checkpoints():
    with ae.Executor([Cpu()]), tempfile.TemporaryDirectory() as folder:
        variables = {"weights": ae.Variable(np.ones(2**25))}
        for function in (ae.save, ae.restore):
            start = time.perf_counter()
            pause = asyncio.run(longest_pause(function(Path(folder) / "model.npz", variables)))
            detail = show({"in all": time.perf_counter() - start})
            yield Row(
                f"Longest 1 ms heartbeat during a 256 MiB {function.__name__}", pause * 1e3, "ms", detail, None, 50
            )


def run():
    yield overlap()
    yield profiling()
    yield from checkpoints()
