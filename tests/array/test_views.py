import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits
from tests.support.twins import run_twice

MATRIX = np.arange(12.0).reshape(3, 4)

# NumPy decides which of these share memory with their input.
DERIVED = [
    lambda x: x.reshape(-1),
    lambda x: x.T.reshape(-1),
    lambda x: x.T.reshape(-1, order="F"),
    lambda x: x.reshape(2, 6, copy=True),
    lambda x: x[:, ::2].reshape(-1),
    lambda x: x[:, :3].reshape(-1),
    lambda x: x[:, ::2].ravel(),
    lambda x: x.T.ravel("K"),
    lambda x: x.flatten(),
    lambda x: x.view(),
    lambda x: x.view("i8"),
    lambda x: x.view("f4"),
    lambda x: x.astype("f8", copy=False),
    lambda x: x.T.astype("f8", order="C", copy=False),
    lambda x: x.conj(),
    lambda x: (x + 0j).conj(),
    lambda x: +x,
    lambda x: x[np.array(1)],
    lambda x: x[np.int64(1)],
    lambda x: x[x.argmax() % 3],
    lambda x: x[np.flatnonzero(x > 1)[0]],
    lambda x: x[np.flatnonzero(x > 1)[0] - 1, 1:],
    lambda x: x[np.flatnonzero(x < 2)],
    lambda x: x[True],
    lambda x: x[1, 1, ...],
    lambda x: x[1, 1][...],
    lambda x: x.flat[2:5],
    lambda x: np.atleast_3d(x),
    lambda x: np.rot90(x),
    lambda x: np.hsplit(x, 2)[1],
    lambda x: np.array_split(x[x > 0], 3)[1],
    lambda x: np.einsum("ii->i", x[:, :3]),
    lambda x: np.einsum("ij->ji", x),
    lambda x: np.einsum("ij->i", x),
    lambda x: np.diag(x[0]),
    lambda x: np.nan_to_num(x, copy=False),
    lambda x: np.pad(x, 0),
]


@pytest.mark.parametrize("start", ["ready", "pending", "unknown"])
@pytest.mark.parametrize("derive", DERIVED)
def test_memory_is_shared_exactly_where_numpy_shares_it(executor, stall, derive, start):
    def program(x):
        derived = derive(x)
        derived[...] = -1
        snapshot = x.copy()
        x += 100
        return derived, snapshot

    starts = {"ready": ae.asarray, "pending": stall, "unknown": lambda x: ae.submit(stall.kernel, x)}
    run_twice(program, MATRIX, start=starts[start], then=stall.release)


@pytest.mark.parametrize(
    "scalar",
    [
        lambda x: x[0, 1],
        lambda x: x.sum(),
        lambda x: x.sum().T.copy().astype("i4"),
        lambda x: x[x > 1][0],
        lambda x: x[x > 1].max(axis=0) + 1,
    ],
)
def test_updating_a_scalar_rebinds_its_name(executor, stall, scalar):
    def program(x):
        first = second = scalar(x)
        second += 1
        third = second
        third /= 2
        row = third
        row *= x[0]
        same_row = row
        row += 1
        row += 1
        return first, second, third, row, same_row

    run_twice(program, MATRIX.astype(int), start=stall, then=stall.release)


def test_updating_an_array_that_might_have_been_a_scalar_changes_it(executor, stall):
    def program(x):
        picked = x[x[:, 0] > 0]
        row = alias = picked[0]
        for _ in range(200):
            row += 1
        assert type(row) is np.ndarray or len(row._path.lineage()) == 3
        return picked, row, alias

    run_twice(program, MATRIX, start=stall, then=stall.release)


def test_read_only_views_follow_their_base(any_mode):
    def program(x):
        views = x.diagonal(), np.diag(x, 1), np.lib.stride_tricks.sliding_window_view(x, 2, axis=1)
        for view in views:
            with pytest.raises(ValueError, match="read-only"):
                view[...] = 0
        x *= 2
        return views

    run_twice(program, MATRIX)


def test_a_long_chain_of_views(executor):
    x = tail = ae.asarray(np.zeros(5001))
    for _ in range(5000):
        tail = tail[1:]
    tail[0] = 1
    assert_same_bits(x[-2:], np.array([0.0, 1.0]))


def test_a_cancelled_request_does_not_spoil_a_shared_view(use_executor, stall):
    use_executor([Cpu(1)])
    shared = stall(np.zeros(4))
    view = shared[1:]
    shared += 1
    with pytest.raises(KeyError), ae.group():
        _ = view * 2
        raise KeyError
    stall.release()
    assert_same_bits(view, np.ones(3))
