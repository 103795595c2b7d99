"""NPBench's programs, unchanged: under ``ae.jit``, and with handles for arguments.

``NPBENCH`` names a checkout of github.com/spcl/npbench. ``NPBENCH_PRESETS`` and ``NPBENCH_PROGRAMS`` choose among its
sizes and programs. With ``NPBENCH_NUMBA=1`` the fastest of its own Numba versions of each program is timed too,
and with ``NPBENCH_HANDLES=0`` handles are not.
"""

import collections
import json
import os
import statistics
import sys
from pathlib import Path

from tests.benchmarks.chart import Chart, draw_programs
from tests.benchmarks.timing import Row, show
from tests.support.processes import run_python

UNIT = "times NumPy's speed"
LOOPS = {
    *("adi", "cholesky", "crc16", "durbin", "gramschmidt", "lu", "ludcmp", "nussinov", "scattering_self_energies"),
    *("seidel_2d", "spmv", "symm", "syr2k", "syrk", "trisolv", "trmm"),
}


def measure(*arguments):
    result = run_python("-m", "tests.benchmarks.npbench_program", *arguments, timeout=3600)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def outcomes(checkout, name, preset):
    """For each side its speed over NumPy's in the same process, and whether it gives NumPy's bits."""
    outcome = measure(checkout, name, preset)
    seconds, same = outcome["seconds"], outcome["same_bits"]
    sides = {side: (seconds["NumPy"] / seconds[side], same[side]) for side in seconds if side != "NumPy"}
    if os.environ.get("NPBENCH_NUMBA") == "1":
        rival = measure(checkout, name, preset, "--numba")
        baseline = rival["seconds"].pop("NumPy")
        if best := min(rival["seconds"], key=rival["seconds"].get, default=None):
            sides["Numba"] = baseline / rival["seconds"][best], rival["same_bits"][best]
            seconds["Numba"] = rival["seconds"][best]
    return sides, seconds


def summary(title, results):
    speeds = {name: speed for name, (speed, _) in results.items()}
    differing = [name for name, (_, same) in results.items() if not same]
    bits = f"{len(speeds) - len(differing)} of {len(speeds)} with NumPy's bits"
    bits += f", and not {', '.join(differing)}" if differing else ""
    worst = min(speeds, key=speeds.get)
    yield Row(f"{title}: geometric mean", statistics.geometric_mean(speeds.values()), UNIT, bits)
    yield Row(f"{title}: worst", speeds[worst], UNIT, worst)


def run():
    if "NPBENCH" not in os.environ:
        print("Set NPBENCH to a checkout of github.com/spcl/npbench to run this section.", file=sys.stderr)
        return
    checkout = Path(os.environ["NPBENCH"])
    names = sorted(path.stem for path in (checkout / "bench_info").glob("*.json"))
    for preset in os.environ.get("NPBENCH_PRESETS", "S M").split():
        results = collections.defaultdict(dict)
        for name in os.environ.get("NPBENCH_PROGRAMS", "").split() or names:
            sides, seconds = outcomes(checkout, name, preset)
            for side, result in sides.items():
                results[side][name] = result
            detail = show(seconds) + (f" ({sides['Numba'][0]:.3g} {UNIT})" if "Numba" in sides else "")
            yield Row(f"`{name}`, preset {preset}", sides["jit"][0], UNIT, detail)
        for side, each in results.items():
            yield from summary(f"NPBench, preset {preset}, {side}", each)
            if loops := {name: result for name, result in each.items() if name in LOOPS}:
                yield from summary(f"Its {len(loops)} loops over elements and short rows, {side}", loops)
        speeds = {name: speed for name, (speed, _) in results["jit"].items()}
        yield Chart(f"npbench-{preset.lower()}", draw_programs(f"NPBench, preset {preset}", speeds))
