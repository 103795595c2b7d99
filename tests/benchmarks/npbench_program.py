"""Time one program of NPBench, in a process of its own, and print the outcome as JSON."""

import argparse
import functools
import json
import statistics
import sys
import time
import types
import warnings
from pathlib import Path

import numpy as np

import asyncexec as ae
import asyncexec.numpy
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits
from tests.support.imports import builtins_with_numpy_as

# Rounds go on until this much time is spent, within the bounds.
SECONDS, FEWEST_ROUNDS, MOST_ROUNDS = 2, 3, 25


class Program:
    """With ``numpy`` set, the program and the code that makes its inputs get that for ``import numpy``."""

    def __init__(self, checkout, name, preset, numpy=np):
        self.info = info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
        self.folder, self.numpy = checkout / "npbench" / "benchmarks" / info["relative_path"], numpy
        self.data = data = dict(info["parameters"][preset])
        if init := info.get("init"):
            np.random.seed(0)  # one program draws from the global state
            made = self.load("", init["func_name"])(*map(data.get, init["input_args"]))
            data.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made], strict=True))

    def path(self, suffix):
        return self.folder / f"{self.info['module_name']}{suffix}.py"

    def load(self, suffix, name=None):
        names = {} if self.numpy is np else {"__builtins__": builtins_with_numpy_as(self.numpy)}
        module = types.ModuleType(self.path(suffix).stem)
        vars(module).update(names)
        sys.modules[module.__name__] = module  # Numba looks for it there
        exec(compile(self.path(suffix).read_text("utf-8"), self.path(suffix), "exec"), vars(module))
        return getattr(module, name or self.info["func_name"])

    def run(self, function, convert=np.copy):
        """The seconds until every result is computed, and those results with the array arguments."""
        names, arrays = self.info["input_args"], self.info["array_args"]
        arguments = [convert(self.data[name]) if name in arrays else self.data[name] for name in names]
        ae.sync.drain()
        start = time.perf_counter()
        result = function(*arguments)
        results = list(result) if isinstance(result, tuple) else [] if result is None else [result]
        results += [argument for name, argument in zip(names, arguments, strict=True) if name in arrays]
        if handles := [item for item in results if isinstance(item, ae.Handle)]:
            ae.sync.wait(*handles)
        return time.perf_counter() - start, results


def has_same_bits(results, expected):
    try:
        for result, wanted in zip(results, expected, strict=True):
            assert_same_bits(result, wanted)
    except AssertionError:
        return False
    return True


def measure(sides):
    """The median seconds of each side. They take turns, after a round that warms up and compares bits."""
    first = {name: side() for name, side in sides.items()}
    same = {name: has_same_bits(results, first["NumPy"][1]) for name, (_, results) in first.items()}
    rounds = int(SECONDS / sum(seconds for seconds, _ in first.values()))
    del first
    turns = [[side()[0] for side in sides.values()] for _ in range(min(max(rounds, FEWEST_ROUNDS), MOST_ROUNDS))]
    return {
        "same_bits": same,
        "seconds": dict(zip(sides, map(statistics.median, zip(*turns, strict=True)), strict=True)),
    }


def on_handles(checkout, name, preset):
    plain, changed = Program(checkout, name, preset), Program(checkout, name, preset, asyncexec.numpy)
    function, with_import = plain.load("_numpy"), changed.load("_numpy")
    executor = ae.Executor([Cpu()], jit=False)

    def without_jit():
        with executor.activate():
            return plain.run(function, ae.asarray)

    return {
        "NumPy": lambda: plain.run(function),
        "asyncexec": lambda: plain.run(function, ae.asarray),
        "without jit": without_jit,
        "import only": lambda: changed.run(with_import),
    }


def with_numba(checkout, name, preset):
    """Each of NPBench's own versions in nopython mode that compiles. Compiling is not timed."""
    program = Program(checkout, name, preset)
    sides = {"NumPy": functools.partial(program.run, program.load("_numpy"))}
    for version in ("numba_n", "numba_np", "numba_npr"):
        if program.path(f"_{version}").exists():
            try:
                (side := functools.partial(program.run, program.load(f"_{version}")))()
            except Exception as error:
                print(f"{name}_{version} fails: {type(error).__name__}", file=sys.stderr)
            else:
                sides[version] = side
    return sides


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("checkout", type=Path)
    parser.add_argument("name")
    parser.add_argument("preset")
    parser.add_argument("--numba", action="store_true", help="time Numba instead: its threads would disturb ours")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sides = (with_numba if options.numba else on_handles)(options.checkout, options.name, options.preset)
    print(json.dumps(measure(sides)))


if __name__ == "__main__":
    main()
