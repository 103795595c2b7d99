import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields

import asyncexec as ae
from tests.support.checks import assert_same_bits

VECTOR = np.array([3.0, 1.5, 2.25, 1.5])


def test_any_other_function_waits_and_gives_what_numpy_gives(executor, stall):
    x = stall(VECTOR)
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError):
        np.allclose(x, x)
    stall.release()
    for call in (
        lambda x: np.array_equal(x, x),
        lambda x: np.allclose(x, x),
        lambda x: np.apply_along_axis(lambda row: row * len(x), 0, x),
        lambda x: np.frompyfunc(round, 1, 1)(x),
    ):
        assert type(call(x)) is type(call(VECTOR))
        np.testing.assert_array_equal(call(x), call(VECTOR))


def test_a_numpy_array_as_the_target_is_filled_before_the_call_returns(any_mode):
    x = ae.asarray(VECTOR)
    out = np.zeros(4)
    assert np.add(x, 1, out=out) is np.cumsum(x, out=out) is out
    out += x
    out[:2] = x[2:]
    np.add.at(out, ae.asarray([3, 3]), x[0])
    np.copyto(out, x, where=[False, True, False, False])
    assert out.tolist() == [2.25, 1.5, 9.0, 15.75]


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.place(x[1:], [True, False, True], [7, 8]),
        lambda x: np.modf(x[:2], out=(x[2:], x[:2])),
        lambda x: np.modf(x[:2], None, x[2:]),
        lambda x: np.choose([0, 1], [x[:2], x[2:] * 2], x[1:3]),
        lambda x: np.var(x[None], axis=0, out=x, mean=np.ones((1, 4))),
        lambda x: np.nan_to_num(np.divide(x, np.inf, out=x), False, np.ones(4)),
    ],
)
def test_a_write_by_a_function_that_waits_is_not_lost(any_mode, write):
    expected, x = VECTOR.copy(), ae.asarray(VECTOR)
    view, resolved = x[::-1], x.resolve()
    write(expected)
    write(x)
    assert_same_bits(view, expected[::-1])
    assert_same_bits(resolved, VECTOR)


def test_a_view_from_a_function_that_waits_cannot_be_written(executor):
    with pytest.raises(ValueError, match="read-only"):
        repack_fields(ae.asarray([0, 1]))[0] = 2


@pytest.mark.parametrize(
    "write",
    [
        lambda v: np.add.at(v, [0], 1),
        lambda v: np.copyto(v, 1),
        lambda v: np.add(v, 1, out=v),
        lambda v: np.put(v, 0, 1),
    ],
)
def test_numpy_cannot_write_to_a_variable(executor, write):
    variable = ae.Variable(VECTOR)
    with pytest.raises(TypeError, match="assign"):
        write(variable)
    assert_same_bits(variable.read(), VECTOR)
