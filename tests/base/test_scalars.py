"""The shortcuts for single elements give what NumPy gives, and leave to it whatever might raise a flag."""

import itertools

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._base.scalars import OPERATORS
from tests.support.checks import assert_same_bits

LIMITS = np.finfo(float)
NUMBERS = [0.0, -0.0, 1.0, -3.5, 0.1, 1e-200, 1e200, 5e-324, LIMITS.tiny, LIMITS.max, np.inf, -np.inf, np.nan]


def outcome(function, *operands):
    try:
        with np.errstate(all="raise"):
            result = function(*operands)
            return repr(result.resolve() if isinstance(result, ae.Handle) else result)
    except FloatingPointError:
        return "a flag"


@pytest.mark.parametrize("function", OPERATORS[1:], ids=lambda function: function.__name__)
def test_an_operator_on_scalars(executor, function):
    numbers, handles = np.array(NUMBERS), ae.asarray(NUMBERS)
    for i, j in itertools.product(range(len(NUMBERS)), repeat=2):
        expected = outcome(function, numbers[i], numbers[j])
        for pair in ((handles[i], handles[j]), (float(numbers[i]), handles[j]), (handles[i], float(numbers[j]))):
            assert outcome(function, *pair) == expected, (NUMBERS[i], NUMBERS[j])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "?", "c16"])
def test_an_element(executor, dtype):
    array = np.arange(24).reshape(4, 6).astype(dtype)
    view, handle = array[::-1, 1::2], ae.asarray(array)[::-1, 1::2]
    for key in itertools.product(range(-4, 4), range(-3, 3)):
        assert_same_bits(handle[key], view[key])
    for key in ((4, 0), (0, -4), (2**70, 0)):
        with pytest.raises(IndexError):
            handle[key]
