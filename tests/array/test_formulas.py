"""Elementwise ops that the caller puts off, and then runs in one pass."""

import _warnings
import operator
import threading
import tracemalloc
import warnings

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._base.ndarrays import COMPILED
from tests.support.checks import assert_same_bits
from tests.support.marks import FREE_THREADED

pytestmark = pytest.mark.usefixtures("executor")
compiled_only = pytest.mark.skipif(not COMPILED or FREE_THREADED, reason="no op is put off here")

UNARY = [np.negative, np.abs, np.tanh, np.sqrt, np.exp, lambda x: x**2, np.floor]
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.maximum, np.arctan2, lambda x, y: x * y, lambda x, y: y - x]
NUMBERS = [2, -0.5, 0, 1e30, np.float32(3), np.float64(0.1), np.int64(3), True, 2**60]


def random_statements(rng, size):
    """Each takes a list of square arrays two longer than ``size``, and one of values of that size."""

    def pick(items):
        return items[rng.integers(len(items))]

    def window():
        array, i, j = rng.integers(3), rng.integers(3), rng.integers(3)
        return lambda arrays: (arrays[array], (slice(i, i + size), slice(j, j + size)))

    def operand(depth):
        kind, where, number, change = rng.integers(8), window(), rng.integers(100), rng.integers(12)
        if depth and kind < 4:
            function, first, second = pick(BINARY), operand(depth - 1), operand(depth - 1)
            return lambda *state: function(first(*state), second(*state))
        if depth and kind == 4:
            function, first = pick(UNARY), operand(depth - 1)
            return lambda *state: function(first(*state))
        if depth and kind == 5:
            function, first, scalar = pick(BINARY), operand(depth - 1), pick(NUMBERS)
            return lambda *state: function(first(*state), scalar)
        if kind >= 6:
            return lambda arrays, values: values[number % len(values)]

        def view(arrays, values):
            array, key = where(arrays)
            return [array[key].T, array[key][::-1], array[key][0] + values[0], *[array[key]] * 9][change]

        return view

    for _ in range(40):
        kind, where, value, number = rng.integers(8), window(), operand(3), rng.integers(100)

        def statement(arrays, values, kind=kind, where=where, value=value, number=number):
            array, key = where(arrays)
            if kind < 2:
                values.append(value(arrays, values))
            elif kind == 2:
                array[key] = value(arrays, values)
            elif kind == 3:
                array[key] -= value(arrays, values)
            elif kind == 4:
                values[number % len(values)] *= value(arrays, values)
            elif kind == 5:
                values[number % len(values)][1, 2] = array[3, 4] = number
            elif kind == 6:
                values[number % len(values)][...] = values[-1]
            elif len(values) > 1:
                del values[number % len(values)]

        yield statement


@pytest.mark.parametrize("size", [130, 370])  # a pass of the first calls ufuncs, and of the second a program
@pytest.mark.parametrize("seed", range(12))
def test_random_statements_give_numpys_bits_and_layouts(seed, size):
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(size=(size + 2, size + 2)).astype(dtype) for dtype in rng.choice(["f4", "f8", "f8"], 3)]
    values = [rng.normal(size=(size, size))]
    state = [list(map(ae.asarray, part)) for part in (arrays, values)]
    with np.errstate(all="ignore"):
        for statement in random_statements(rng, size):
            statement(arrays, values)
            statement(*state)
    for handle, array in zip([*state[0], *state[1]], arrays + values, strict=True):
        assert_same_bits(handle, array)
        assert handle.resolve().flags.c_contiguous == array.flags.c_contiguous


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.__setitem__(0, 9),
        lambda x: x.__setitem__(slice(None), 9),
        lambda x: x[::2].__iadd__(9),
        lambda x: np.negative(x, out=x),
        lambda x: x.fill(9),
        lambda x: x[::-1].sort(),
        lambda x: x.__setitem__(0, ae.submit(lambda: 9.0)),
    ],
)
def test_a_write_to_an_operand_does_not_reach_the_result(write):
    array = np.arange(10_000.0)
    x = ae.asarray(array)
    inner = x * 2
    outer = inner + 1
    write(x)
    write(inner)
    assert_same_bits(outer, array * 2 + 1)


def test_a_numpy_operand_is_taken_as_of_the_call():
    array = np.ones(10_000)
    result = (ae.asarray(array) * 2) + array
    array[:] = 7
    assert set(result.tolist()) == {3}


def test_a_node_does_not_take_over_the_buffer_of_an_operand(stall):
    x = np.sort(ae.asarray(np.arange(300_000.0)))
    ae.sync.wait(x)
    result, other = x + 1, stall(np.ones(300_000)) * x + 5
    del x
    stall.release()
    ae.sync.wait(other)
    assert_same_bits(result, np.arange(300_000.0) + 1)


@pytest.mark.parametrize("size", [10_000, 200_000])
def test_each_warning_comes_once_under_the_errstate_of_its_call(size, monkeypatch):
    x, target = ae.asarray(np.zeros(size)), ae.asarray(np.zeros(size))
    with warnings.catch_warnings(record=True, action="always") as caught:
        monkeypatch.setattr(_warnings, "filters", warnings.filters)
        with np.errstate(divide="ignore"):
            quiet = 1 / x
        loud = np.log(x) * 2 + quiet
        with np.errstate(all="ignore"):
            target[:] = loud
            loud.resolve()
    assert [(str(warning.message), warning.filename) for warning in caught] == [
        ("divide by zero encountered in log", __file__),
        ("invalid value encountered in add", __file__),
    ]


@pytest.mark.parametrize("size", [10_000, 200_000])
def test_an_error_comes_on_waiting_and_only_for_its_dependents(size):
    warnings.simplefilter("error")
    y = ae.asarray(np.zeros(size)) * 1
    bad, good = 1 / y + 1, y + 1
    with pytest.raises(RuntimeWarning, match="divide by zero") as caught:
        (bad * 2).resolve()
    assert good.resolve().min() == 1
    assert "in divide" in caught.value.__notes__[0]


def test_drain_and_blocking_execution_put_nothing_off(use_executor):
    x = ae.asarray(np.zeros(10_000))
    with pytest.warns(RuntimeWarning, match="divide"):
        _held = 1 / x
        ae.sync.drain()
    use_executor(execution="blocking")
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="divide"):
        1 / ae.asarray(np.zeros(10_000))


def test_a_block_that_catches_warnings_catches_those_of_its_ops():
    warnings.simplefilter("error")
    with warnings.catch_warnings(action="ignore"):
        y = 1 / ae.asarray(np.zeros(20_000))
    assert np.isinf(y.resolve()).all()


def is_put_off(handle):
    return handle._storage.formula is not None


@compiled_only
@pytest.mark.parametrize("use", [operator.iadd, lambda x, term: x.__setitem__(..., term)])
def test_a_term_that_is_used_again_is_not_computed_each_time(use):
    x, term = ae.asarray(np.zeros(20_000)), ae.asarray(np.ones(20_000)) * 2
    use(x, term)
    assert is_put_off(term)
    use(x, term)
    assert not is_put_off(term)
    assert set(term.tolist()) == {2}


@compiled_only
def test_a_shared_intermediate_is_computed_at_most_twice():
    shared = ae.asarray(np.ones(20_000)) * 2 + 1
    results = [shared * factor for factor in range(5)]
    step = shared._storage.formula
    del shared
    assert [result[0].item() for result in results[:2]] == [0, 3]
    assert step.operation is None
    assert [result[0].item() for result in results[2:]] == [6, 9, 12]


@compiled_only
def test_nothing_is_put_off_that_would_take_long_or_keep_a_large_array_alive():
    assert is_put_off(np.sin(ae.asarray(np.ones(20_000))))
    assert not is_put_off(np.sin(ae.asarray(np.ones(200_000))))
    assert not is_put_off(ae.asarray(np.ones((50, 20_000)))[0] + 1)


def test_errstate_raise_stops_at_its_own_op():
    x = ae.asarray(np.zeros(10_000))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        (1 / (x * 2)).resolve()


@compiled_only
def test_a_statement_needs_no_node_and_no_temporary(executor):
    a, b = ae.asarray(np.ones((500, 500))), ae.asarray(np.ones((500, 500)))
    tracemalloc.start()
    try:
        b[1:-1] = 0.5 * (a[:-2] + a[2:]) - a[1:-1]
        b -= a * a + 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < a.nbytes / 4
    assert not executor._runtime.scheduler.submitted
    assert b[:2, 0].tolist() == [-1, -2]


def test_results_that_were_put_off_keep_few_operands_alive():
    tracemalloc.start()
    try:
        total = ae.asarray(np.zeros(10_000))
        for _ in range(1000):
            total = total + ae.asarray(np.ones(10_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 120 * 80_000
    assert set(total.tolist()) == {1000}


@pytest.mark.parametrize("write", [operator.iadd, lambda x, one: np.add(x, one, out=x, casting="unsafe")])
def test_readers_beside_a_writer_see_whole_versions(write):
    x, is_over, torn = ae.asarray(np.zeros(100_000)), threading.Event(), []
    one = ae.asarray(np.ones(100_000))

    def read():
        while not is_over.is_set():
            inner = x * 2
            seen = (inner + x).resolve()
            if seen.min() != seen.max():
                torn.append(seen)

    readers = [threading.Thread(target=read) for _ in range(2)]
    for reader in readers:
        reader.start()
    for _ in range(300):
        write(x, one * 1)
    is_over.set()
    for reader in readers:
        reader.join()
    assert not torn
    assert set(x.tolist()) == {300}
