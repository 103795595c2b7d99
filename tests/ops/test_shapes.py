import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.sweeps import SHAPES, arrays, sweep


def test_broadcast_to():
    sweep(np.broadcast_to, arrays(dtypes=["f4", "U3"]), [*SHAPES, 3, [2, 3], -1, (4, 2, 3, 3)])


def test_broadcast_arrays():
    some = arrays([(), (1,), (3,), (2, 1), (2, 3), (0,), (2,)], ["f4", "i8"])
    sweep(np.broadcast_arrays, some, [*some, 1.5, [1, 2, 3]], some)


def test_a_broadcast_shows_later_writes_and_takes_none(any_mode):
    x = ae.asarray([1, 2, 3])
    for stretched in (np.broadcast_to(x, (2, 3)), np.broadcast_arrays(x, np.ones((2, 1)))[0]):
        x[0] += 10
        assert_same_bits(stretched, np.broadcast_to(x.resolve(), (2, 3)))
        for target in (stretched, stretched[0], stretched.T):
            with pytest.raises(ValueError, match="read-only"):
                target[0] = 0


def test_a_copy_of_a_broadcast_can_be_written(any_mode):
    stretched = np.broadcast_to(ae.asarray([1, 2]) + 0, (2, 2))
    for copied in (stretched.copy(), stretched.reshape(4), stretched + 0, stretched.astype(float)):
        copied[0] = 7
        assert copied.resolve().flat[0] == 7
    assert stretched.tolist() == [[1, 2], [1, 2]]


def test_an_array_that_needs_no_stretching_stays_writable(any_mode):
    x = ae.asarray([1, 2, 3])
    np.broadcast_arrays(x, 0)[0][0] = 5
    selected = x[x > 2]
    np.broadcast_arrays(selected, 0)[0][1] = 8
    assert (x.tolist(), selected.tolist()) == ([5, 2, 3], [5, 8])


def test_shapes_and_dtypes_are_told_without_waiting(executor, stall):
    array = np.ones((2, 3), np.complex64)
    x = stall(array)
    questions = [
        np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.common_type, np.result_type,
        lambda x: np.size(x, axis=1), lambda x: np.result_type(x, 1.0, "i8"), lambda x: np.can_cast(x, "f8"),
        lambda x: np.can_cast(x, "f8", casting="unsafe"), lambda x: np.shape(a=x),
    ]  # fmt: skip
    with ae.no_blocking():
        assert [ask(x) for ask in questions] == [ask(array) for ask in questions]


def test_a_dtype_is_told_while_the_shape_is_open(executor, stall):
    x = stall(np.ones(3, np.float32))
    with ae.no_blocking():
        assert np.result_type(x[x > 0], 1.0) == np.float32
    stall.release()
    assert np.shape(x[x > 0]) == (3,)
