"""NPBench's programs, unchanged, on handles. ``NPBENCH`` names a checkout of github.com/spcl/npbench."""

import json
import os
import statistics
import sys
from pathlib import Path

from tests.benchmarks.timing import Row, show
from tests.support.processes import run_python


def measure(checkout, name, preset):
    result = run_python("-m", "tests.benchmarks.npbench_program", checkout, name, preset, timeout=3600)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def run():
    if "NPBENCH" not in os.environ:
        print("Set NPBENCH to a checkout of github.com/spcl/npbench to run this section.", file=sys.stderr)
        return
    checkout = Path(os.environ["NPBENCH"])
    names = sorted(path.stem for path in (checkout / "bench_info").glob("*.json"))
    for preset in os.environ.get("NPBENCH_PRESETS", "S M").split():
        speeds, differing = {}, []
        for name in os.environ.get("NPBENCH_PROGRAMS", "").split() or names:
            outcome = measure(checkout, name, preset)
            seconds = outcome["seconds"]
            speeds[name] = seconds["NumPy"] / seconds["asyncexec"]
            differing += [] if outcome["same_bits"] else [name]
            yield Row(f"`{name}`, preset {preset}", speeds[name], "times NumPy's speed", show(seconds))
        bits = f"other bits in {', '.join(differing)}" if differing else f"all {len(speeds)} with NumPy's bits"
        worst = min(speeds, key=speeds.get)
        mean = statistics.geometric_mean(speeds.values())
        yield Row(f"NPBench, preset {preset}: geometric mean", mean, "times NumPy's speed", bits)
        yield Row(f"NPBench, preset {preset}: worst", speeds[worst], "times NumPy's speed", worst)
