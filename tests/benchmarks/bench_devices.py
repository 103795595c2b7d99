"""A Dask worker against Dask's own futures, and a GPU against plain CuPy. Each part runs if its device is there."""

import importlib.util
import sys

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu, Cuda, dask_workers
from tests.benchmarks.timing import Row, show, take_turns
from tests.support.backends import loopback_cluster, why_no_gpu

CHAIN = 1000


def run():
    if importlib.util.find_spec("distributed"):
        yield remote_chain()
    else:
        print("No Dask rows: distributed is not installed", file=sys.stderr)
    if reason := why_no_gpu():
        print(f"No GPU rows: {reason}", file=sys.stderr)
        return
    # Over the byte limit nothing runs ahead, and so nothing overlaps. These arrays are as large as the default limit.
    with ae.Executor([Cpu(), Cuda()], max_pending_bytes=2**34):
        yield from large_ops()
        yield overlap()


def remote_chain():
    start = np.zeros(16, np.float32)
    with loopback_cluster() as client, ae.Executor(dask_workers(client)) as executor:
        pinned = {"workers": [min(client.nthreads())], "pure": False}

        def futures():
            x = start
            for _ in range(CHAIN):
                x = client.submit(np.add, x, 1, **pinned)
            assert x.result()[0] == CHAIN

        def handles():
            x = ae.asarray(start, device=executor.devices[1])
            for _ in range(CHAIN):
                x = x + 1
            assert x.resolve()[0] == CHAIN

        seconds = take_turns({"Dask futures": futures, "asyncexec": handles}, rounds=5)
    ratio = seconds["Dask futures"] / seconds["asyncexec"]
    return Row(f"{CHAIN:,} dependent adds on a Dask worker", ratio, "times faster", show(seconds), at_least=20)


def large_ops():
    import cupy

    rng = np.random.default_rng(0)
    works = {
        "Product of two 8192 by 8192 float32": ((8192, 8192), lambda a, b: a @ b),
        "Seven elementwise ops on 256M float32": ((2**28,), lambda a, b: np.tanh(a * b + 1) * (a - b) / 3 + a),
        "Softmax of 16384 by 16384 float32": ((16384, 16384), _softmax),
        "Sort of 256M float32": ((2**28,), lambda a, b: np.sort(a)),
    }
    for name, (shape, work) in works.items():
        arrays = [rng.random(shape, np.float32) for _ in range(2)]
        plain, handles = list(map(cupy.asarray, arrays)), [ae.asarray(x, device="GPU:0", copy=False) for x in arrays]

        def with_cupy(work=work, plain=plain):
            work(*plain)
            cupy.cuda.get_current_stream().synchronize()

        seconds = take_turns({"CuPy": with_cupy, "asyncexec": lambda w=work, h=handles: ae.sync.wait(w(*h))})
        yield Row(name, seconds["asyncexec"] / seconds["CuPy"], "times CuPy's time", show(seconds), at_most=1.1)


def _softmax(a, b):
    powers = np.exp(a - a.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def overlap():
    matrix = ae.asarray(np.eye(8192, dtype=np.float32), device="GPU:0")
    data = np.ones(2**28, np.float32)

    def kernels():
        return matrix @ matrix @ matrix @ matrix @ matrix @ matrix

    def copy():
        return ae.asarray(data, device="GPU:0", copy=False)

    seconds = take_turns(
        {
            "kernels": lambda: ae.sync.wait(kernels()),
            "copy": lambda: ae.sync.wait(copy()),
            "both": lambda: ae.sync.wait(kernels(), copy()),
        }
    )
    hidden = (seconds["kernels"] + seconds["copy"] - seconds["both"]) / min(seconds["kernels"], seconds["copy"])
    return Row("A 1 GiB upload beside five products", hidden, "of the shorter hidden", show(seconds), at_least=0.5)
