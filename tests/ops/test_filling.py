import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.sweeps import ABSENT, NUMBERS, OTHERS, arrays, sweep

NEW_SHAPES = [(), 0, 3, (2, 3), [1, 0, 2], -1, 2.5, (2**40, 2**40), (1,) * 65]
DTYPES = [ABSENT, None, int, "f4", "c8", "U2", str, "M8[D]", "i2,f4", "no dtype"]
FILLS = [
    0,
    2.5,
    True,
    300,
    -1,
    1j,
    np.nan,
    "abc",
    np.float32(2),
    [1, 2, 3],
    *arrays([(), (3,), (1, 1, 3), (2,)], ["f4"]),
]


def like_a_handle(function):
    """NumPy's own function on arrays, and its counterpart where ``like`` is a handle."""

    def call(like, *args, **kwargs):
        return function(*args, like=like, **kwargs)

    return call


@pytest.mark.parametrize("function", [np.zeros, np.ones])
def test_constant_arrays(function):
    sweep(like_a_handle(function), [np.ones(1)], NEW_SHAPES, dtype=DTYPES, order=[ABSENT, "F", "Z"])


def test_full():
    dtypes = [ABSENT, "i1", "u1", "f4", "c8", "U2"]
    sweep(like_a_handle(np.full), [np.ones(1)], NEW_SHAPES, FILLS, dtype=dtypes, order=[ABSENT, "F"])


@pytest.mark.parametrize("function", [np.zeros_like, np.ones_like])
def test_like(function):
    sweep(function, arrays(dtypes=NUMBERS + OTHERS), dtype=DTYPES, shape=[ABSENT, ABSENT, (2, 2), -1])


def test_full_like():
    sweep(np.full_like, arrays(), FILLS, dtype=[ABSENT, "u1", "f4"], shape=[ABSENT, ABSENT, (2, 3)])


def test_empty_has_the_shape_and_dtype(any_mode):
    x = ae.asarray(np.ones((2, 3), np.float32))
    for result in (np.empty((2, 3), "f4", like=x), np.empty_like(x)):
        assert (result.shape, result.dtype) == (result.resolve().shape, result.resolve().dtype) == ((2, 3), np.float32)


def test_like_keeps_the_layout_of_a_pending_prototype(executor, stall):
    result = np.ones_like(stall(np.ones((3, 4))).T)
    stall.release()
    assert result.resolve().flags.f_contiguous


def test_each_call_makes_an_array_of_its_own(any_mode):
    like = ae.asarray(0)
    first, second = np.zeros(3, like=like), np.zeros(3, like=like)
    first[0] = 1
    assert_same_bits(second, np.zeros(3))


def test_an_array_fill_value_is_a_snapshot(use_executor, stall):
    use_executor([Cpu(1)], execution="queued")
    like = stall()
    fills = np.array(1.0), np.ones(2)
    results = [np.full(2, fill, like=like) for fill in fills]
    for fill in fills:
        fill[...] = 5
    stall.release()
    for result in results:
        assert_same_bits(result, np.ones(2))


def test_like_stays_beside_its_prototype_unless_a_device_is_requested(use_executor):
    executor = use_executor([Cpu(1), Cpu(1), Emulated()], policy="explicit")
    host, other, gpu = executor.devices
    x = ae.asarray(np.ones((3, 4), order="F"))
    assert np.zeros_like(x).device == host
    assert np.zeros_like(x.to_device(gpu)).device == gpu
    assert np.zeros_like(x.to_device(gpu), device="cpu").device == host
    assert np.zeros_like(x, device=other).resolve().flags.f_contiguous
    ae.sync.drain()
    copies = executor.stats().copies
    with ae.device(gpu):
        result = np.full_like(x, 2)
    ae.sync.wait(result)
    assert (result.device, executor.stats().copies) == (gpu, copies)
    assert_same_bits(result, np.full((3, 4), 2.0))
