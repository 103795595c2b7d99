import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.sweeps import ABSENT, NUMBERS, arrays, sweep


@pytest.mark.parametrize("function", [np.real, np.imag, lambda x: x.real, lambda x: x.imag, lambda x: x.sum().imag])
def test_parts(function):
    sweep(function, arrays())


def test_parts_are_views(any_mode):
    def program(z):
        real, imag = z.real, z[::-1].imag
        real[0] = 7
        imag += real
        z.imag = z.imag * 2
        z.real += 1
        z[1] = 5j
        return z, real, imag

    array = np.arange(4) * (1 + 2j)
    for actual, expected in zip(program(ae.asarray(array)), program(array), strict=True):
        assert_same_bits(actual, expected)


def test_a_real_array_has_no_imaginary_part_to_write(any_mode):
    x = ae.asarray([1.0, 2.0])
    x.real[0] = 3
    with pytest.raises(ValueError, match="read-only"):
        x.imag[0] = 1
    with pytest.raises(TypeError, match="imaginary part"):
        x.imag = 1
    assert (x.tolist(), x.imag.tolist()) == ([3, 2], [0, 0])


BOUNDS = [None, 1, 3.5, -1, np.nan, np.float32(2), [1, 2, 3], *arrays([(), (3,), (5, 1)], ["i1", "f8"])]


def test_clip():
    sweep(np.clip, arrays(), BOUNDS, BOUNDS, dtype=[ABSENT, ABSENT, "f8"])
    sweep(np.clip, arrays(), min=[ABSENT, *BOUNDS], max=[ABSENT, *BOUNDS])
    sweep(np.clip, arrays([(3,)]), [None, 1, 300, -300], [None, 300, -300])


@pytest.mark.parametrize("function", [np.round, np.around])
def test_round(function):
    sweep(function, arrays(dtypes=(*NUMBERS, "U3")), decimals=[ABSENT, 1, -1, 1.5])


def test_a_chain_of_large_arrays_has_numpys_bits(executor, stall):
    def program(x):
        return np.round(np.clip(np.clip(x * 3, -0.0, None) - 1, -0.5, 2) * 7, 2) + np.round(x)

    array = np.random.default_rng(0).normal(size=300_001).astype(np.float32)
    array[::7], array[::11], array[::13] = np.nan, -0.0, 0.0
    result = program(stall(array))
    stall.release()
    assert_same_bits(result, program(array))
