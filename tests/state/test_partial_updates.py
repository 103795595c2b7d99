"""``assign_at`` and ``assign_add_at``, against NumPy."""

import random
import threading
import tracemalloc

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.cases import RequestError, traced_memory
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_prompt_frees

NUMPY_FORMS = {"assign_at": np.ndarray.__setitem__, "assign_add_at": np.add.at}
each_method = pytest.mark.parametrize("method", NUMPY_FORMS)


def random_key(chooser):
    entries = [0, -1, slice(None), slice(None, None, -2), None, ..., True, [1, 1, -2], [[0], [2], [0]], [2], []]
    entries += [np.array([True, False, True]), np.eye(3, dtype=bool), np.array(1), np.array([2, 2, 0], np.uint8)]
    return tuple(chooser.choice(entries) for _ in range(chooser.randrange(5)))


@each_method
def test_random_updates_give_numpys_bits_or_its_error(any_mode, method):
    chooser, rng = random.Random(0), np.random.default_rng(0)
    plain = rng.random((3, 3, 3, 3), np.float32)
    variable = ae.Variable(plain)
    for _ in range(600):
        key = random_key(chooser)
        try:
            shape = plain[key].shape
        except IndexError:
            with pytest.raises(IndexError):
                getattr(variable, method)(key, 1).resolve()
            continue
        value = chooser.choice([0.1, rng.random(shape), rng.random(shape[1:], np.float32)])
        NUMPY_FORMS[method](plain, key, value)
        assert getattr(variable, method)(key, value).resolve().size == 0
        assert variable.read().tobytes() == plain.tobytes(), key


@pytest.mark.parametrize(
    ("initial", "index", "value"),
    [(np.array(1.0), (), 2), (np.array(["ab", "cd"]), 1, "x"), (np.zeros(2, "i4,f8"), 0, np.ones((), "i4,f8"))],
)
def test_other_shapes_and_dtypes(any_mode, initial, index, value):
    variable, expected = ae.Variable(initial), initial.copy()
    variable.assign_at(index, value)
    expected[index] = value
    assert_same_bits(variable.read(), expected)


@each_method
@pytest.mark.parametrize(
    ("index", "value", "error"),
    [(4, 1, IndexError), (0.5, 1, IndexError), (0, 1.5, TypeError), (0, 300, OverflowError), (..., [1, 2], ValueError)],
)
def test_what_the_call_can_know_raises_at_the_call(executor, method, index, value, error):
    variable = ae.Variable(np.zeros(4, np.int8))
    with pytest.raises(error):
        getattr(variable, method)(index, value)
    assert variable.read().tolist() == [0] * 4


@each_method
@pytest.mark.parametrize("size", [4, 100_000])
def test_an_update_that_fails_or_is_cancelled_changes_nothing(executor, stall, method, size):
    variable = ae.Variable(np.zeros(size, np.float32))
    update, late = getattr(variable, method), stall(np.array(1.0))
    with np.errstate(over="raise"):
        failures = {FloatingPointError: update([0, 1], np.array([1, 1e300]))}
    failures[IndexError] = update([0, size], 1)
    failures[ZeroDivisionError] = update(ae.submit(lambda: 1 // 0), 1)
    failures[TypeError] = update(0, ae.submit(lambda: 1j))
    failures[ae.NodeCancelledError] = update(0, late)
    failures[ae.NodeCancelledError].cancel()
    with pytest.raises(RequestError), ae.group():
        update(1, ae.submit(lambda x: x, late))
        raise RequestError
    update(ae.submit(lambda: 3), late)
    stall.release()
    for error, handle in failures.items():
        with pytest.raises(error):
            handle.resolve()
    assert variable.read()[:4].tolist() == [0, 0, 0, 1]


def test_a_variable_without_a_value_stays_without_one(executor, stall):
    initial = stall() + 1
    variable = ae.Variable(initial)
    initial.cancel()
    variable.assign_at(0, 1)
    with pytest.raises(ae.NodeCancelledError):
        variable.read().resolve()


@pytest.mark.parametrize("size", [4, 100_000])
def test_earlier_reads_and_the_source_keep_their_values(any_mode, size):
    source = ae.asarray(np.zeros(size))
    variable = ae.Variable(source)
    variable.assign_at(0, 1)
    held, total = variable.read(), np.sum(variable)
    variable.assign_at(0, 2)
    array = variable.read().resolve()
    variable.assign_add_at(0, 1).resolve()
    assert [float(x) for x in (variable[0], array[0], held[0], total, source[0])] == [3, 2, 1, 1, 0]


@needs_prompt_frees
def test_small_updates_never_copy_a_large_table(any_mode):
    table = ae.Variable(np.zeros((16384, 128)))
    table.assign_at(0, 0)
    ae.sync.drain()
    with traced_memory():
        for row in range(300):
            table.assign_at(row, np.ones(128))
            table.assign_add_at([row, row], 1)
        ae.sync.drain()
        peak = tracemalloc.get_traced_memory()[1]
    assert float(np.sum(table)) == 300 * 128 * 3
    assert peak < 16384 * 128 * 8 / 2


def test_threads_lose_no_update(executor):
    counts = ae.Variable(np.zeros(40_000, int))
    threads = [threading.Thread(target=lambda: [counts.assign_add_at(i % 2, 1) for i in range(200)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts[:3].tolist() == [400, 400, 0]


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
@pytest.mark.parametrize("size", [4, 100_000])
def test_in_a_traced_function(use_executor, device, size):
    use_executor([Cpu(2), Emulated()])
    counts = ae.Variable(np.zeros(size), device=device)

    @ae.function
    def record(positions):
        before = counts.read()
        counts.assign_add_at(positions, 1)
        counts.assign_at(0, before.sum())
        return before

    seen = [record(ae.asarray(positions)) for positions in ([1, 1], [1, 3], [2, 2])]
    assert [before[:4].tolist() for before in seen] == [[0, 0, 0, 0], [0, 2, 0, 0], [2, 3, 0, 1]]
    assert counts[:4].tolist() == [6, 3, 2, 1]
