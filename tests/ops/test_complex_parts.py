import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.sweeps import arrays, sweep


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
