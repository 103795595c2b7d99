"""Each routine gives NumPy's bits and layout, or None."""

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._fusion.routines import compress, gather, roll, sum_over
from tests.support.checks import assert_same_bits
from tests.support.fused import pick, random_values, same_bits

pytestmark = pytest.mark.usefixtures("native")
DTYPES = [np.dtype(char) for char in "?bhfdlFD"]


def random_array(rng, dtype, special=False):
    shape = [pick(rng, [1, 2, 3, 5, 16, 37]) for _ in range(pick(rng, [1, 2, 3]))]
    shape[rng.integers(len(shape))] *= pick(rng, [1, 1, 9, 300 // len(shape)])
    return random_values(rng, shape, dtype if dtype.kind != "c" else np.dtype(float), special).astype(dtype)


def assert_numpys(result, expected):
    assert (result.dtype, result.shape, result.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    assert result.flags.c_contiguous
    assert expected.flags.c_contiguous


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_moves(dtype):
    rng = np.random.default_rng(0)
    for _ in range(60):
        x = random_array(rng, dtype)
        shift, axis = int(rng.integers(-50, 50)), int(rng.integers(x.ndim))
        assert_numpys(roll(x, shift, axis), np.roll(x, shift, axis))
        mask = rng.random(x.shape) < pick(rng, [0, 0.01, 0.5, 0.99, 1])
        mask = (mask * np.uint8(pick(rng, [1, 2, 255]))).view(bool)
        assert_numpys(compress(x, mask), x[mask])
        indices = tuple(rng.integers(-length, length, (7, 9)) for length in x.shape[: axis + 1])
        assert_numpys(gather(x, *indices), x[indices])
        if len(indices) == x.ndim:
            assert_numpys(gather(x[::-1].T, *indices[::-1]), x[::-1].T[indices[::-1]])


@pytest.mark.parametrize("dtype", [np.dtype("f"), np.dtype("d")], ids=str)
def test_sums(dtype):
    rng, answered = np.random.default_rng(0), 0
    for _ in range(400):
        x = random_array(rng, dtype, special=rng.random() < 0.2)
        first, last = sorted(map(int, rng.integers(x.ndim, size=2)))
        keeps = rng.random() < 0.5
        if (result := sum_over(x, first, last, keeps)) is not None:
            with np.errstate(all="raise"):
                assert same_bits(result, x.sum(tuple(range(first, last + 1)), keepdims=keeps))
            answered += 1
    assert answered > 60
    for shape in (1, 2), (3, 2), (20_000, 3):
        zeros = np.full(shape, -0.0, dtype)
        assert_numpys(sum_over(zeros, 0, 0, False), zeros.sum(axis=0))


def test_what_is_left_to_numpy():
    x, index = np.arange(12.0).reshape(3, 4), np.array([0, 1])
    refused = [
        roll(x.T, 1, 0),
        roll(x.astype(object), 1, 0),
        roll(x, 1, 2),
        compress(x, (x > 0)[0]),
        compress(x, x),
        gather(x, index + 2),
        gather(x, index, index - 5),
        gather(x, index, index[:1]),
        gather(x, index.astype(np.int32)),
        gather(x, index, index, index),
        gather(np.ma.array(x), index),
        sum_over(x, 1, 1, False),
        sum_over(np.full((3, 4), 1e308), 0, 0, False),
    ]
    assert [position for position, result in enumerate(refused) if result is not None] == []


def test_handles_take_the_same_shortcuts(any_mode):
    rng = np.random.default_rng(0)
    points, rows, columns = rng.normal(size=(5000, 3)), rng.integers(5000, size=2000), rng.integers(-3, 3, size=2000)
    for call in (
        lambda x: np.roll(x, -7, axis=0),
        lambda x: np.roll(x.T, 1, -1),
        lambda x: x[x > 0],
        lambda x: x[rows, columns],
        lambda x: x[rows, 1:],
        lambda x: x.sum(axis=0),
        lambda x: np.sum(x, axis=-2, keepdims=True),
    ):
        assert_same_bits(call(ae.asarray(points)), call(points))
    with pytest.raises(IndexError, match="out of bounds"):
        ae.asarray(points)[rows, ae.asarray(columns) + 1].resolve()
