import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.sweeps import ABSENT, AXES, MANY_AXES, OTHERS, Plain, arrays, sweep

ANY = arrays(dtypes=["?", "i1", "f4", "c16", *OTHERS])


def test_stack():
    some = arrays([(), (3,), (2, 3), (0, 3)], ["i1", "f4", "u8", "U3"])
    lists = [[a, b] for a in some for b in (*some, 1.5, 2**63)] + [(a,) for a in some]
    sweep(np.stack, lists, axis=AXES, dtype=[ABSENT, ABSENT, "f8", "i1"], casting=[ABSENT, "unsafe"])
    # One array as the sequence. Not of strings, whose elements NumPy narrows to fit their text.
    sweep(np.stack, arrays([(3,), (2, 3)], ["i1", "f4", "u8"]), axis=AXES, rank_waits=True)


def test_unstack():
    sweep(np.unstack, arrays(dtypes=["f4"]), axis=[ABSENT, 1, -1, 3], rank_waits=True)


def test_flips():
    sweep(np.flip, arrays(dtypes=["f4", "?"]), axis=MANY_AXES)
    sweep(np.fliplr, ANY)
    sweep(np.flipud, ANY)


def test_writes_pass_through_flip_and_unstack(any_mode):
    def program(x):
        flipped, (top, bottom) = np.flip(x, 1), np.unstack(x)
        flipped[0, 0] = -1
        bottom += top
        return x, flipped, top

    array = np.arange(6).reshape(2, 3)
    for actual, expected in zip(program(ae.asarray(array)), program(array), strict=True):
        assert_same_bits(actual, expected)


def test_roll():
    sweep(np.roll, ANY, [0, 1, -7, (1, 2), [[1]], np.array(2), np.array([1, 2])], axis=MANY_AXES)


def test_repeat():
    counts = [0, 2, -1, [2], [1, 0, 2], [[1]], [1, -1, 1], 1.5, Plain(np.array([3, 0, 1, 1, 2])), Plain(np.ones(1))]
    sweep(np.repeat, ANY, counts, axis=AXES)
    deferred = arrays([(), (1,), (3,), (0,), (1, 1)], ["i8", "i1", "u8", "f4"])
    sweep(np.repeat, ANY, deferred, axis=AXES, data_shaped=True)


def test_tile():
    sweep(np.tile, ANY, [0, 1, 2, (), (1, 1), (2, 3), [2, 1, 1, 2], Plain(np.array([2, 2]))])


def test_tile_refuses_bad_counts(executor):
    with pytest.raises(ValueError, match="negative"):
        np.tile(ae.asarray([1]), -1)
    with pytest.raises(TypeError):
        np.tile(ae.asarray([1]), 1.5)


@pytest.mark.parametrize("function", [np.tril, np.triu])
def test_triangles(function):
    sweep(function, ANY, k=[ABSENT, 1, -2, 9])
