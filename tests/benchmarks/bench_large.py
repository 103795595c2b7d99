"""Large arrays: fusion, parallel nodes, a busy neighbour, and memory."""

import contextlib
import functools
import importlib.util
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.timing import Row, show, take_turns
from tests.benchmarks.workloads import EXP_LOG, ROWS, SIXTEEN, normal
from tests.support.checks import assert_same_bits


def sides(formula, arrays):
    handles = [ae.asarray(array) for array in arrays]
    both = {"NumPy": lambda: formula(np, *arrays), "asyncexec": lambda: formula(np, *handles).resolve()}
    assert_same_bits(both["asyncexec"](), both["NumPy"]())
    return both


def formulas(jit):
    one_ufunc = ("One `exp` on 4M float64", lambda xp, x: xp.exp(x), lambda: normal(1, 4_000_000, np.float64))
    sixteen = 6.5 if jit else 4.5
    with ae.Executor([Cpu()], jit=jit):
        for (name, formula, inputs), target in ((SIXTEEN, sixteen), (EXP_LOG, 1.7), (ROWS, 3.5), (one_ufunc, None)):
            t = take_turns(sides(formula, inputs()), rounds=21)
            work = name + ", with jit" * jit
            yield Row(work, t["NumPy"] / t["asyncexec"], "times NumPy's speed", show(t), at_least=target)


def repeated(side, times):
    return lambda: [side() is None for _ in range(times)]


def every_size():
    for size in (16, 256, 2048, 16_383, 16_384, 32_768, 131_072, 262_143, 262_144, 2**19, 2**21):
        times = max(1, min(100, 10**6 // size))
        both = sides(SIXTEEN[1], normal(2, size, np.float32))
        t = take_turns({name: repeated(side, times) for name, side in both.items()}, rounds=21)
        detail = show({name: seconds / times for name, seconds in t.items()})
        target = 0.9 if size == 32_768 else 0.75
        yield Row(f"The sixteen ops on {size:,}", t["NumPy"] / t["asyncexec"], "times NumPy's speed", detail, target)


def first_runs():
    """Each round has a formula of a new form, so nothing that is compiled is ever used."""
    handles = [ae.asarray(array) for array in SIXTEEN[2]()]
    executors = {"without jit": ae.Executor([Cpu()], jit=False), "with jit": ae.Executor([Cpu()], jit=True)}
    numbers = np.random.default_rng(0)

    def side(executor):
        with executor.activate():
            result = handles[0]
            for choice, operand in numbers.integers((3, 2), size=(16, 2)):
                result = (np.add, np.subtract, np.multiply)[choice](result, handles[operand])
            result.resolve()

    t = take_turns({name: functools.partial(side, executor) for name, executor in executors.items()}, rounds=41)
    for executor in executors.values():
        executor.close()
    yield Row("Formulas that never recur", t["with jit"] / t["without jit"], "times as long", show(t), at_most=1.05)


def independent_nodes():
    arrays = normal(16, 500_000, np.float64)
    handles = [ae.asarray(array) for array in arrays]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        by_hand, ours = lambda: list(pool.map(np.sort, arrays)), lambda: ae.sync.gather(*map(np.sort, handles))
        t = take_turns({"thread pool": by_hand, "asyncexec": ours}, rounds=31)
    ratio = t["asyncexec"] / t["thread pool"]
    yield Row("16 independent sorts of 500,000", ratio, "times a thread pool's time", show(t), at_most=1.05)

    arrays = normal(8, (1000, 1000), np.float32)
    handles = [ae.asarray(array) for array in arrays]
    serial, ours = lambda: [a @ a for a in arrays], lambda: ae.sync.gather(*(h @ h for h in handles))
    t = take_turns({"one after another": serial, "asyncexec": ours})
    ratio = t["asyncexec"] / t["one after another"]
    yield Row("8 independent products of 1000 by 1000", ratio, "times the time of one after another", show(t))


@contextlib.contextmanager
def busy_python_thread():
    running = True

    def spin():
        while running:
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        running = False
        thread.join()


def beside_a_busy_thread():
    both = sides(SIXTEEN[1], SIXTEEN[2]())
    with busy_python_thread():
        t = take_turns(both)
    ratio = t["NumPy"] / t["asyncexec"]
    yield Row("The sixteen ops beside a busy Python thread", ratio, "times NumPy's speed", show(t), at_least=3)


def peak_memory():
    arrays = SIXTEEN[2]()
    extra = {}
    with ae.Executor([Cpu()]):  # a new one, which keeps no buffers yet
        handles = [ae.asarray(array) for array in arrays]
        for name, inputs in (("NumPy", arrays), ("asyncexec", handles)):
            tracemalloc.start()
            result = SIXTEEN[1](np, *inputs)
            size = np.asarray(result, copy=False).nbytes
            extra[name] = (tracemalloc.get_traced_memory()[1] - size) / 1e6
            tracemalloc.stop()
    detail = ", ".join(f"{name} {megabytes:.1f} MB" for name, megabytes in extra.items())
    yield Row("Peak memory of the sixteen ops", extra["asyncexec"], "MB above inputs and output", detail, at_most=8)


def run():
    yield from formulas(jit=False)
    if importlib.util.find_spec("llvmlite"):
        yield from formulas(jit=True)
        yield from first_runs()
    with ae.Executor([Cpu()], jit=False):
        yield from every_size()
        yield from independent_nodes()
        yield from beside_a_busy_thread()
    yield from peak_memory()
