"""scikit-learn on handles, and the cost of the small writes and views that such libraries make."""

import os

import numpy as np

import asyncexec as ae
from tests.benchmarks.timing import Row, show, take_turns

CALLS = 2_000


def _euclidean_distances():
    os.environ["SCIPY_ARRAY_API"] = "1"
    import sklearn
    from sklearn.datasets import load_digits
    from sklearn.metrics.pairwise import euclidean_distances

    digits = load_digits().data[:1500]

    def on_handles():
        with sklearn.config_context(array_api_dispatch=True):
            return euclidean_distances(ae.asarray(digits)).resolve()

    np.testing.assert_allclose(on_handles(), euclidean_distances(digits))
    times = take_turns({"NumPy": lambda: euclidean_distances(digits), "asyncexec": on_handles})
    ratio = times["asyncexec"] / times["NumPy"]
    return Row("scikit-learn's euclidean_distances, 1,500 rows", ratio, "times NumPy's time", show(times), at_most=3)


def _write_elements(x):
    for i in range(CALLS):
        x[i, 3] = 1.0


def _view_rows(x):
    for i in range(CALLS):
        x[i]


def _read_elements(x):
    for i in range(CALLS):
        x[i, 3]


def _view_windows(x):
    for i in range(CALLS):
        x[i : i + 8]


def _small_calls(work, loop):
    array = np.zeros((CALLS + 8, 16))
    handle = ae.asarray(array)
    times = take_turns({"NumPy": lambda: loop(array), "asyncexec": lambda: loop(handle)})
    each = {name: seconds / CALLS for name, seconds in times.items()}
    return Row(work, each["asyncexec"] / each["NumPy"], "times NumPy's time", show(each), at_most=3)


def run():
    with ae.Executor():
        yield _euclidean_distances()
        yield _small_calls("x[i, 3] = 1.0", _write_elements)
        yield _small_calls("x[i, 3]", _read_elements)
        yield _small_calls("x[i]", _view_rows)
        yield _small_calls("x[i : i + 8]", _view_windows)
