"""No write to a NumPy array is lost, whether a function makes it or the program does, through a result."""

import functools
import itertools

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp
from asyncexec._base import trees
from tests.support import corpus, sweeps
from tests.support.checks import assert_same_bits
from tests.support.grids import GRIDS

pytestmark = [pytest.mark.usefixtures("executor"), pytest.mark.filterwarnings("ignore")]

# ``a`` and ``v`` are NumPy arrays. ``h`` and ``s`` are a vector and a scalar, as handles or not.
LINES = [
    "np.nan_to_num(v, copy=False, nan=s)",
    "np.nan_to_num(v, False, s)",
    "np.nan_to_num(x=v, copy=None, nan=s)",
    "np.broadcast_arrays(v, h)",
    "np.broadcast_arrays(h, a, s)",
    "np.atleast_2d(h, v)",
    "np.atleast_1d(v, h)",
    "np.meshgrid(h, v, copy=False, sparse=True)",
    "np.ix_(h.astype(int), i)",
    "np.asarray(v, like=h)",
    "np.asanyarray(a, like=h)",
    "np.ascontiguousarray(a, like=h)",
    "np.asfortranarray(a.T, like=h)",
    "np.array(v, copy=False, like=h)",
    "np.array(v, copy=None, ndmin=2, like=h)",
    "np.require(v, like=h)",
    "np.frombuffer(v, like=h)",
    "np.split(v, h[:1].astype(int))",
    "np.array_split(a, s.astype(int))",
    "np.reshape(a, (s.astype(int), -1))",
    "np.swapaxes(a, 0, s.astype(int) - 1)",
    "np.diff(v, 0)",
    "np.polyder(v, 0)",
    "np.polyint(v, 0, k=s)",
    "np.linalg.matrix_power(a, 1)",
    "np.histogram(h, i[:1] + np.arange(3))",
    "np.histogram(h, e)",
    "np.histogram_bin_edges(h, e)",
    "np.histogram2d(h, h, [e, e])",
    "np.histogramdd([h, h], [e, e])",
    "np.einsum('ij->ji', a)",
    "np.einsum(a, [0, 0], [0])",
    "np.copyto(a, h)",
    "np.copyto(v, 0, where=h > 2)",
    "np.put(v, h.astype(int) - 1, s)",
    "np.putmask(v, h > 2, h)",
    "np.place(v, h > 2, h)",
    "np.fill_diagonal(a, h)",
    "np.put_along_axis(v, h.astype(int) - 1, h, 0)",
    "np.add.at(v, h.astype(int) - 1, s)",
    "np.add(h, h, out=v)",
    "np.add(h, h, v)",
    "np.divmod(h, s, out=(v, a[0]))",
    "np.clip(h, 2, 3, v)",
    "np.cumsum(h, out=v)",
    "np.dot(a, h, out=v)",
    "np.take(h, i, out=v)",
    "np.choose(i, [h] * 4, out=v)",
    "np.concatenate([h[:2], h[:2]], out=v)",
    "np.stack([h] * 4, out=a)",
    "np.fft.irfft(h, 4, out=v)",
    "np.einsum('i,j', h, h, out=a)",
    "np.median(h[None] * h[:, None], axis=0, out=v)",
    "h.cumsum(out=v)",
    "h.clip(2, 3, out=v)",
    "np.real_if_close(v, s)",
    "np.trim_zeros(i)",
    "np.lib.stride_tricks.sliding_window_view(v, s.astype(int), writeable=True)",
]


def leaves(result):
    return [*trees.leaves_by_path(result).values()]


def assert_loses_nothing(call, numpys_call, make_arrays):
    """Each takes fresh arrays. What NumPy writes to them, or lets the program write, arrives there or is refused."""
    ours, theirs = make_arrays(), make_arrays()
    expected = leaves(numpys_call(theirs))
    results = leaves(call(ours))
    for array, model in zip(ours, theirs, strict=True):
        assert_same_bits(array, model)
    for result, view in zip(results, expected, strict=True):
        if type(view) is np.ndarray and view.flags.writeable and any(np.may_share_memory(view, x) for x in theirs):
            change = np.logical_not(view) if view.dtype.kind in "biufc" else np.zeros_like(view)
            try:
                result[...] = change
            except ValueError as error:
                assert "read-only" in str(error)
                continue
            view[...] = change
            for array, model in zip(ours, theirs, strict=True):
                assert_same_bits(array, model, "a write through the result")


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("namespace", [np, xnp], ids=["numpy", "asyncexec.numpy"])
@pytest.mark.parametrize("execution", ["auto", "queued"])
def test_a_line(line, namespace, execution, use_executor):
    use_executor(execution=execution)

    def make_arrays():
        return [np.arange(16.0).reshape(4, 4), np.array([1, np.nan, 3, 4]), np.array([0, 1, 2, 1]), np.arange(5.0)]

    def call(numpy, asarray, arrays):
        h = asarray(np.arange(1.0, 5))
        return eval(line, dict(zip("avie", arrays, strict=True), np=numpy, h=h, s=h[1]))

    assert_loses_nothing(
        functools.partial(call, namespace, ae.asarray), functools.partial(call, np, np.asarray), make_arrays
    )


def lifted(function):
    module = xnp
    for part in function.__module__.split(".")[1:]:
        module = getattr(module, part, None)
    return getattr(module, function.__name__, None)


FUNCTIONS = [each for each in GRIDS if str(getattr(each, "__module__", "")).startswith("numpy") and lifted(each)]


@pytest.mark.parametrize("function", FUNCTIONS, ids=sweeps.name_of)
def test_every_function_with_numpy_arrays_among_its_arguments(function):
    for called, args, kwargs in corpus.function_calls(function, 4):
        if called is not function or function.__name__.startswith("empty"):
            continue
        arrays = []
        sweeps.converted((args, kwargs), lambda array, found=arrays: found.append(array) or array)

        def call(function, position_of_handle, fresh, args=args, kwargs=kwargs):
            positions = itertools.count()

            def convert(array):
                position = next(positions)
                return ae.asarray(array) if position == position_of_handle else fresh[position]

            given = sweeps.converted((args, kwargs), convert)
            return function(*given[0], **given[1])

        for handle in (None, *range(len(arrays) if len(arrays) > 1 else 0)):

            def make_arrays(arrays=arrays):
                return [array.copy("K") for array in arrays]

            def numpys(fresh, handle=handle):
                return call(function, None, [x.copy("K") if at == handle else x for at, x in enumerate(fresh)])

            assert_loses_nothing(functools.partial(call, lifted(function), handle), numpys, make_arrays)
