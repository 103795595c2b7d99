"""Every op on tiny ready handles, beside NumPy on the same arrays. The bound is twice NumPy's time, plus 1 µs."""

import os
import statistics
import time
import warnings

import numpy as np

import asyncexec as ae
import asyncexec.numpy
from tests.benchmarks.timing import Row, show
from tests.support import corpus, sweeps

WORST = int(os.environ.get("ASYNCEXEC_WORST", "10"))
# With ``asyncexec.numpy`` for ``np``.
IMPORTED = (
    *("np.array([s, u])", "np.array([[s, u], [u, 1]])", "np.array([1.0, 2.0])", "np.asarray(a)", "np.array(a)"),
    *("np.zeros(4)", "np.ones((2, 2))", "np.full(3, s)", "np.eye(3)", "np.arange(4)", "np.linspace(0, 1, 5)"),
    *("np.zeros_like(a)", "np.sqrt(s)", "np.sin(a)", "np.dot(a, v)", "np.sum(a)", "np.vstack([v, v])", "np.diag(v)"),
    *("np.linalg.inv(a)", "np.transpose(a)", "np.atleast_2d(v)", "np.allclose(a, a)", "np.array_equal(a, b)"),
)


def best_seconds(sides):
    """For one call of each. The sides take turns, in stretches of about 0.2 ms."""
    best, repeats = dict.fromkeys(sides, 1.0), 1
    for _ in range(9):
        for name, (function, args, kwargs) in sides.items():
            start = time.perf_counter()
            for _ in range(repeats):
                function(*args, **kwargs)
            best[name] = min(best[name], (time.perf_counter() - start) / repeats)
        repeats = max(1, int(2e-4 / max(best.values())))
    return best


def measure(theirs, ours, args, kwargs):
    arrays, handles = (sweeps.converted((args, kwargs), convert) for convert in (np.copy, ae.asarray))
    return best_seconds({"NumPy": (theirs, *arrays), "asyncexec": (ours, *handles)})


def run():
    times = {}
    with ae.Executor(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for name, calls in corpus.cases(1).items():
            function, args, kwargs = calls()[0]
            times[f"`{name}`"] = measure(function, function, args, kwargs)
        for line in IMPORTED:
            function, args, kwargs = corpus.line_call(line)
            times[f"`{line}`, imported"] = measure(function, corpus.line_call(line, asyncexec.numpy)[0], args, kwargs)
    shares = {name: t["asyncexec"] / (2 * t["NumPy"] + 1e-6) for name, t in times.items()}
    ratios = [t["asyncexec"] / t["NumPy"] for t in times.values()]
    within = sum(share <= 1 for share in shares.values())
    detail = f"{within} of {len(times)} within twice NumPy's time plus 1 µs"
    yield Row("Any op on tiny ready handles, median", statistics.median(ratios), "times NumPy's time", detail)
    for name in sorted(shares, key=shares.get, reverse=True)[:WORST]:
        yield Row(name, shares[name], "of the bound", show(times[name]), at_most=1)
