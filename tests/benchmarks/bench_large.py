"""Large arrays: fusion, parallel nodes, a busy neighbour, and memory."""

import contextlib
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


def formulas():
    one_ufunc = ("One `exp` on 4M float64", lambda xp, x: xp.exp(x), lambda: normal(1, 4_000_000, np.float64))
    for (name, formula, inputs), target in ((SIXTEEN, 2.2), (EXP_LOG, 1.7), (ROWS, 1.4), (one_ufunc, None)):
        t = take_turns(sides(formula, inputs()), rounds=21)
        yield Row(name, t["NumPy"] / t["asyncexec"], "times NumPy's speed", show(t), at_least=target)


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
    ratio = t["asyncexec"] / t["NumPy"]
    yield Row("The sixteen ops beside a busy Python thread", ratio, "times NumPy's time", show(t), at_most=1.25)


def peak_memory():
    arrays = SIXTEEN[2]()
    extra = {}
    with ae.Executor([Cpu()]):  # a new one, which has no scratch yet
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
    with ae.Executor([Cpu()]):
        yield from formulas()
        yield from independent_nodes()
        yield from beside_a_busy_thread()
    yield from peak_memory()
