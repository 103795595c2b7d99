"""Running another library's function on arrays and on handles."""

import numpy as np

import asyncexec as ae


def assert_matches(actual, expected, rtol=1e-7, atol=1e-9):
    """Within rounding: on arrays, libraries often take a compiled path of their own."""
    if isinstance(expected, tuple | list):
        for one, other in zip(actual, expected, strict=True):
            assert_matches(one, other, rtol, atol)
        return
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=rtol, atol=atol)


def compare(function, *arrays, **tolerances):
    """Gives the result on handles. Neither call may see the other's writes."""
    expected = function(*(array.copy() for array in arrays))
    actual = function(*map(ae.asarray, arrays))
    assert_matches(actual, expected, **tolerances)
    return actual
