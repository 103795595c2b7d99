"""Time one program of NPBench, in a process of its own, and print the outcome as JSON."""

import argparse
import importlib
import json
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import asyncexec as ae
from tests.support.checks import assert_same_bits

# Rounds go on until this much time is spent, within the bounds.
SECONDS, FEWEST_ROUNDS, MOST_ROUNDS = 1.5, 3, 25


class Program:
    def __init__(self, checkout, name, preset):
        sys.path.insert(0, str(checkout))
        self.info = info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
        self.module = f"npbench.benchmarks.{info['relative_path'].replace('/', '.')}.{info['module_name']}"
        self.data = data = dict(info["parameters"][preset])
        if init := info.get("init"):
            made = getattr(importlib.import_module(self.module), init["func_name"])(*map(data.get, init["input_args"]))
            data.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made], strict=True))

    def function(self, version):
        return getattr(importlib.import_module(f"{self.module}_{version}"), self.info["func_name"])

    def run(self, function, convert=np.copy):
        """The seconds until every result is computed, and those results with the array arguments."""
        names, arrays = self.info["input_args"], self.info["array_args"]
        arguments = [convert(self.data[name]) if name in arrays else self.data[name] for name in names]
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
    same = all(has_same_bits(results, first["NumPy"][1]) for _, results in first.values())
    rounds = int(SECONDS / sum(seconds for seconds, _ in first.values()))
    del first
    turns = [[side()[0] for side in sides.values()] for _ in range(min(max(rounds, FEWEST_ROUNDS), MOST_ROUNDS))]
    return {
        "same_bits": same,
        "seconds": dict(zip(sides, map(statistics.median, zip(*turns, strict=True)), strict=True)),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("checkout", type=Path)
    parser.add_argument("name")
    parser.add_argument("preset")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    program = Program(options.checkout, options.name, options.preset)
    function = program.function("numpy")
    sides = {"NumPy": lambda: program.run(function), "asyncexec": lambda: program.run(function, ae.asarray)}
    print(json.dumps(measure(sides)))


if __name__ == "__main__":
    main()
