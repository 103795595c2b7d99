"""Time one program of NPBench, in a process of its own, and print the outcome as JSON."""

import argparse
import functools
import json
import math
import os
import statistics
import sys
import time
import types
import warnings
from pathlib import Path

import numpy as np

import asyncexec as ae
from asyncexec._fusion.compiler import COMPILER
from tests.support.checks import assert_same_bits

# Rounds go on until this much time is spent, within the bounds.
SECONDS, FEWEST_ROUNDS, MOST_ROUNDS = 1, 3, 25
WARMING_SECONDS = 1


class Program:
    def __init__(self, checkout, name, preset):
        self.info = info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
        self.folder = checkout / "npbench" / "benchmarks" / info["relative_path"]
        self.data = data = dict(info["parameters"][preset])
        if init := info.get("init"):
            np.random.seed(0)  # one program draws from the global state
            made = self.load("", init["func_name"])(*map(data.get, init["input_args"]))
            data.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made], strict=True))

    def path(self, suffix):
        return self.folder / f"{self.info['module_name']}{suffix}.py"

    def load(self, suffix, name=None):
        module = types.ModuleType(self.path(suffix).stem)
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
    except (AssertionError, ValueError):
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


def with_asyncexec(checkout, name, preset):
    """Compiling is not timed: the function under jit first runs until it has had time for that."""
    program = Program(checkout, name, preset)
    function = program.load("_numpy")
    compiled, deadline = ae.jit(function), time.perf_counter() + WARMING_SECONDS
    while time.perf_counter() < deadline:
        program.run(compiled)
        COMPILER.wait()
    sides = {"NumPy": lambda: program.run(function), "jit": lambda: program.run(compiled)}
    if os.environ.get("NPBENCH_HANDLES", "1") == "1":
        sides["handles"] = lambda: program.run(function, ae.asarray)
    return sides


def unless_it_races(side):
    """A parallel version can fail in a later round, which then does not count for it."""
    try:
        return side()
    except ZeroDivisionError:
        return math.inf, []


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
                sides[version] = functools.partial(unless_it_races, side)
    return sides


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("checkout", type=Path)
    parser.add_argument("name")
    parser.add_argument("preset")
    parser.add_argument("--numba", action="store_true", help="time Numba instead: its threads would disturb ours")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sides = (with_numba if options.numba else with_asyncexec)(options.checkout, options.name, options.preset)
    print(json.dumps(measure(sides)))


if __name__ == "__main__":
    main()
