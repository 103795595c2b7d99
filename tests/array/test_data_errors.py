"""An error that the data decide reaches the code that expects it, and other code does not wait for it."""

import asyncio
import contextlib
import itertools
import operator
import threading
import warnings

import numpy as np
import pytest

import asyncexec as ae
from tests.support import corpus, sweeps
from tests.support.checks import assert_same_bits
from tests.support.harness import call

FAR = np.array([0, 10**7])


def test_a_handler_in_a_call_of_to_thread_catches_the_error():
    def total(x):
        try:
            picked = x[np.array([99])]
        except IndexError:
            return "unknown id"
        return picked.sum()

    assert call(total, np.ones(10)) == "unknown id"


def test_without_a_handler_the_error_comes_on_waiting(executor):
    picked = ae.asarray(np.ones(4))[FAR] * 2
    with pytest.raises(IndexError):
        picked.resolve()


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x * 2 + np.sin(x),
        lambda x: x[1:][2],
        lambda x: x[x > 0] * 2,
        lambda x: (x**2).astype(int) ** 3,
        lambda x: np.take(x, FAR, mode="clip"),
        lambda x: np.linalg.norm(x) + np.linalg.det(x.reshape(2, 2)),
        lambda x: ae.submit(np.take, x, [0]),
        lambda x: ae.op(lambda x: x[[0]])(x),
        lambda x: ae.Variable(x).assign_at(np.array([1]), x[0]),
        lambda x: operator.setitem(x, np.array([1, -4]), x[:2]),
        lambda x: operator.setitem(x, x > 0, 1),
        lambda x: operator.iadd(x[x > 0], 1),
        lambda x: np.add.at(x, [0, 0], 1),
    ],
)
def test_what_cannot_fail_or_is_the_users_own_does_not_wait_for_any_handler(executor, stall, compute):
    x = stall()
    with contextlib.suppress(Exception):
        compute(x)
        assert not x.done()
        return
    pytest.fail("it raised, or waited")


def test_nothing_waits_for_another_error_or_inside_no_blocking(executor, stall):
    x = stall()
    with contextlib.suppress(KeyError, np.linalg.LinAlgError):
        first = x[FAR]
    with ae.no_blocking(), contextlib.suppress(IndexError):
        second = x[FAR]
    assert not x.done()
    stall.release()
    for handle in (first, second):
        with pytest.raises(IndexError):
            handle.resolve()


async def test_a_handler_with_an_await_inside_leaves_the_loop_free(executor, stall):
    x = stall()
    asyncio.get_running_loop().call_soon(stall.release)
    try:
        await x[FAR]
    except IndexError:
        return
    pytest.fail("no error")


def divided_by_zero(x):
    with np.errstate(divide="raise"):
        x /= 0


def raised_to_mixed_powers(x):
    whole = x.view(np.int64)
    whole **= (x < x[2]).astype(np.int64) * 3 - 1


REFUSED_WRITES = [
    lambda x: operator.setitem(x, FAR, 0),
    lambda x: operator.setitem(x, (x[:2] * 10**7).astype(int), 0),
    lambda x: operator.setitem(x, x > 1, x[:2]),
    lambda x: operator.setitem(x, slice(2), x[x > 1]),
    lambda x: operator.setitem(x[:2], ..., np.array(["5", "five"])),
    lambda x: operator.setitem(x.view(np.int64), 0, x[0] * np.nan),
    lambda x: operator.setitem(x.flat, FAR, 0),
    lambda x: x.put(FAR, 7),
    lambda x: np.add.at(x, FAR, 1),
    lambda x: np.take(x, FAR, out=x[2:4]),
    divided_by_zero,
    raised_to_mixed_powers,
]


def error_of(write, x):
    """No handler lies around the write."""
    errors = []
    thread = threading.Thread(target=write, args=(x,))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading, "excepthook", lambda details: errors.append(details.exc_type))
        thread.start()
        thread.join()
    return errors


@pytest.mark.parametrize("size", [6, 300_000])
@pytest.mark.parametrize("write", REFUSED_WRITES, ids=range(len(REFUSED_WRITES)))
def test_a_refused_write_raises_at_the_call_and_leaves_what_numpy_leaves(any_mode, write, size):
    array = np.arange(1.0, size + 1)
    handle = ae.op(lambda x: x.copy(), infer=lambda x: x)(array)
    earlier = handle + 0
    assert error_of(write, handle) == error_of(write, array) != []
    assert_same_bits(handle, array)
    assert_same_bits(earlier, np.arange(1.0, size + 1))


def test_a_warning_that_a_filter_raises_reaches_its_handler_from_a_large_write(executor):
    x = ae.asarray(np.ones(3_000_000))
    with warnings.catch_warnings(action="error"), contextlib.suppress(RuntimeWarning):
        x /= 0
        pytest.fail("no error")
    assert np.isinf(x).all()


async def test_on_a_loop_a_write_is_refused_at_the_call_if_that_takes_no_wait(executor, stall):
    x, words = stall(), ae.asarray(["1", "one"])
    with pytest.raises(IndexError):
        x[FAR] = 0
    numbers = ae.asarray([0.0, 0.0])
    with pytest.raises(ValueError, match="one"):
        numbers[...] = words
    stall.release()
    assert ((await x).tolist(), (await numbers).tolist()) == ([1] * 4, [0, 0])


@pytest.mark.parametrize(
    "assign",
    [
        lambda x: operator.setitem(x, ..., 3),
        lambda x: operator.setitem(x, slice(None), np.full((2, 2), 3)),
        lambda x: x.fill(3),
        lambda x: np.copyto(x, 3),
        lambda x: np.add(ae.asarray([1.0, 1.0]), 2, out=x),
    ],
)
@pytest.mark.parametrize("is_seen_first", [False, True])
async def test_on_a_loop_the_array_carries_the_error_until_all_is_assigned(executor, stall, assign, is_seen_first):
    x = ae.asarray(np.zeros((2, 2), order="F"))
    row = x[1]
    x[stall(FAR)] = 1
    x[0] = 2
    partly = x + 0
    if is_seen_first:
        stall.release()
        with pytest.raises(IndexError):
            await row
    assign(x)
    stall.release()
    assert ((await x).tolist(), (await row).tolist()) == ([[3, 3], [3, 3]], [3, 3])
    with pytest.raises(IndexError):
        await partly


# Data that the corpus's calls were not made for, by the kind of dtype.
BAD_ELEMENTS = {"i": (99, -99, 0), "u": (99, 0), "f": (np.nan, np.inf, 0, -1), "c": (np.nan, 0), "b": (True, False)}


def spoiled(arguments, position, turn):
    """With other elements in the array at that position."""
    counter = itertools.count()

    def change(array):
        elements = BAD_ELEMENTS.get(array.dtype.kind) if next(counter) == position else None
        return np.full_like(array, elements[turn % len(elements)]) if elements else array.copy()

    return sweeps.converted(arguments, change, sweeps.Scalar)


def raised_by(function, args, kwargs, kind):
    try:
        [function(*args, **kwargs)].clear()  # the result counts as used
    except kind as error:
        return error


def test_each_ops_record_lists_what_its_data_can_make_it_raise(use_executor):
    use_executor(execution="queued")
    missed, count = set(), 0
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for name, calls in corpus.cases(2).items():
            for (function, *arguments), position, turn in itertools.product(calls(), range(3), range(4)):
                bad = spoiled(arguments, position, turn)
                error = raised_by(function, *sweeps.converted(bad, np.copy), Exception)
                if error is not None:
                    count += 1
                    if raised_by(function, *sweeps.converted(bad, ae.asarray), type(error)) is None:
                        missed.add(f"{name}: {error!r}")
    assert count > 150
    assert not missed, "\n".join(sorted(missed))


@pytest.mark.parametrize("size", [2, 300_000])
@pytest.mark.parametrize("derive", [lambda x: x, lambda x: (x * 2 + 1)[::-1], lambda x: x.sum()])
def test_a_write_whose_source_fails_on_its_data_raises_and_leaves_the_array(any_mode, derive, size):
    table, totals, ids = ae.asarray(np.ones(8)), ae.asarray(np.zeros(size)), np.full(size, 99)

    def add(totals):
        totals[:] += derive(table[ids])

    assert error_of(add, totals) == [IndexError]
    assert not totals.resolve().any()
