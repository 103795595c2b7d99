"""What a small op costs, and what importing costs."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.timing import Row, show, take_turns
from tests.benchmarks.workloads import ADDS, SMALL, dependent_adds
from tests.support.processes import run_script

AWAITS = 1000


def chains(array, auto, queued):
    def through(executor):
        with executor.activate():
            dependent_adds(np, ae.asarray(array)).resolve()

    def futures():
        future = pool.submit(lambda: array)
        for _ in range(ADDS):
            future = pool.submit(lambda earlier: earlier.result() + array, future)
        future.result()

    with ThreadPoolExecutor(2) as pool:
        t = take_turns({"NumPy": lambda: dependent_adds(np, array), "asyncexec": lambda: through(auto)}, rounds=41)
        yield Row(SMALL[0], t["asyncexec"] / t["NumPy"], "times NumPy's time", show(t), at_most=1.3)
        t = take_turns({"futures": futures, "asyncexec": lambda: through(queued)}, rounds=21)
        yield Row("The same, queued", t["futures"] / t["asyncexec"], "times faster than futures", show(t), at_least=6)


def awaits(array, auto, queued):
    async def in_threads():
        for _ in range(AWAITS):
            await asyncio.to_thread(np.add, array, array)

    async def through(executor):
        with executor.activate():
            x = ae.asarray(array)
            for _ in range(AWAITS):
                await (x + x)

    loop = asyncio.new_event_loop()
    for name, executor, target in (("`await (x + x)` on 16 float32", auto, 20), ("The same, queued", queued, 1)):
        sides = {"to_thread": in_threads, "asyncexec": lambda executor=executor: through(executor)}
        t = take_turns({side: lambda main=main: loop.run_until_complete(main()) for side, main in sides.items()})
        each = {side: seconds / AWAITS for side, seconds in t.items()}
        yield Row(name, t["to_thread"] / t["asyncexec"], "times faster than `to_thread`", show(each), at_least=target)
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()


def imports():
    times = {"numpy, asyncio": [], "asyncexec": []}
    # Both sides get bytecode caches, as installed packages have, whatever this environment says.
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(15):
            for modules, samples in times.items():
                code = f"import time; start = time.perf_counter(); import {modules}; print(time.perf_counter() - start)"
                samples.append(float(run_script(code, PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="").stdout))
    t = {modules: float(np.median(samples)) for modules, samples in times.items()}
    ratio = t["asyncexec"] / t["numpy, asyncio"]
    yield Row("`import asyncexec`", ratio, "times `import numpy, asyncio`", show(t), at_most=1.5)


def run():
    [array] = SMALL[2]()
    auto, queued = ae.Executor([Cpu()]), ae.Executor([Cpu()], execution="queued")
    yield from chains(array, auto, queued)
    yield from awaits(array, auto, queued)
    auto.close()
    queued.close()
    yield from imports()
