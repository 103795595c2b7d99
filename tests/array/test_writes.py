import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.marks import FREE_THREADED


def address(handle):
    return handle.resolve().ctypes.data


def assign(x, key, value):
    x[key] = value


WRITES = {
    "element": lambda x: assign(x, (1, 2), 5),
    "slice": lambda x: assign(x, slice(1, None), x[:-1]),
    "mask": lambda x: assign(x, x > 3, 0),
    "update": lambda x: x.__iadd__(x.T),
    "update of a row": lambda x: assign(x, 1, x[1].__imul__(x[2])),
    "through a view": lambda x: x.T[::2].fill(1),
    "through a reshape": lambda x: assign(x.reshape(-1), slice(None, None, 7), 2),
    "out": lambda x: np.tanh(x, out=x),
    "at": lambda x: np.add.at(x, [0, 0], 1),
    "sort": lambda x: x[:, ::-1].sort(),
    "fill_diagonal": lambda x: np.fill_diagonal(x, -1),
    "flat": lambda x: assign(x.flat, slice(None, None, 3), [8, 9]),
}


def square(length):
    return np.arange(length * length, dtype=float).reshape(length, length)


@pytest.mark.parametrize("length", [4, 300])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_in_place_when_nothing_else_holds_the_buffer(any_mode, name, length):
    expected = square(length)
    x = ae.asarray(expected)
    live_view = x[::-1]
    ae.sync.drain()
    before = address(x)
    # The old buffer would still be there when its copy is made, so a copy has another address.
    WRITES[name](x)
    WRITES[name](expected)
    assert_same_bits(live_view, expected[::-1])
    assert address(x) == before or FREE_THREADED  # which frees the old value too late for its buffer to be reused


@pytest.mark.parametrize("length", [4, 300])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_reaches_nothing_that_came_before(executor, stall, name, length):
    source = square(length)
    for hold in (lambda x: x.resolve(), lambda x: x[1:].T.resolve().T, lambda x: x.to_device("CPU:0"), lambda x: None):
        x = ae.asarray(source) + 0
        held = hold(x)
        WRITES[name](x)
        ae.sync.wait(x)
        if held is not None:
            assert_same_bits(held, square(length)[-len(held) :])
    x = ae.asarray(source, copy=False)
    earlier = stall(np.zeros(())) + x
    WRITES[name](x)
    ae.sync.wait(x)
    stall.release()
    assert_same_bits(earlier, square(length))
    assert_same_bits(source, square(length))


def test_a_write_does_not_leave_a_stale_copy_on_another_device(use_executor):
    use_executor([Cpu(1), Emulated()])
    x = ae.asarray(np.zeros(4))
    for count in range(3):
        with ae.device("GPU:0"):
            assert float(x.sum()) == count
        x[count] = 1


@pytest.mark.parametrize("pending", [False, True])
def test_threads_write_disjoint_parts(use_executor, stall, pending):
    use_executor()
    x = stall(np.zeros((4, 50))) if pending else ae.asarray(np.zeros((4, 50)))
    together = threading.Barrier(4)

    def work(row):
        mine = x.reshape(-1)[row * 50 : (row + 1) * 50]
        together.wait()
        for column in range(50):
            x[row, column] = row
            mine += 1
            np.add.at(x, (row, [column]), 100)
        return x[row] + 0

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(work, range(4)))
    stall.release()
    expected = np.arange(4.0)[:, None] + np.arange(50, 0, -1) + 100
    assert_same_bits(x, expected)
    assert_same_bits(np.stack(seen), expected)


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda x: assign(x, (9, 0), 1), IndexError),
        (lambda x: assign(x, (0, 0), 300), OverflowError),
        (lambda x: assign(x, (0, 0), 1j), TypeError),
        (lambda x: assign(x, (0, 0), float("nan")), ValueError),
        (lambda x: assign(x, 0, [1, 2]), ValueError),
        (lambda x: assign(x, 0, "text"), ValueError),
        (lambda x: assign(x, np.ones(2, bool), 1), IndexError),
        (lambda x: x.__iadd__(1.5), TypeError),
        (lambda x: x.__iadd__(300), OverflowError),
        (lambda x: x[0].__iadd__(x), ValueError),
        (lambda x: np.sqrt(x, out=x), TypeError),
        (lambda x: assign(np.broadcast_to(x, (2, 3, 3))[0], 0, 1), ValueError),
        (lambda x: assign(x.diagonal(), 0, 1), ValueError),
        (lambda x: x.fill(np.arange(3)), ValueError),
        (lambda x: x.sort(axis=2), np.exceptions.AxisError),
        (lambda x: x.partition(5), ValueError),
    ],
)
def test_a_bad_write_raises_at_the_call_and_changes_nothing(executor, stall, write, error):
    source = np.ones((3, 3), "i1")
    with pytest.raises(error):
        write(source.copy())
    x = stall(source)
    with ae.no_blocking(), pytest.raises(error):
        write(x)
    stall.release()
    assert_same_bits(x, source)


def test_a_write_that_the_data_make_fail_raises_at_the_call_and_changes_nothing(executor):
    x = ae.asarray(np.ones(3))
    earlier = x + 1
    with pytest.raises(IndexError, match="out of bounds"):
        x[np.array([7])] = 0
    assert_same_bits(x, np.ones(3))
    assert_same_bits(earlier, np.full(3, 2.0))
