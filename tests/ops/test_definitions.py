import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: np.clip(x, 1, [2, 3, 4], out=out),
        lambda x, out: np.clip(out, 0.25, x, out=out),
        lambda x, out: np.round(x, 1, out),
        lambda x, out: np.stack([x[1], out[0]], out=out),
        lambda x, out: np.cumulative_sum(x, axis=0, out=out),
        lambda x, out: np.fft.irfft(x, 3, out=out),
        lambda x, out: np.linalg.multi_dot([x, x.T, x], out=out),
        lambda x, out: np.clip(x[0], 1, 2, out=out),
    ],
)
def test_out_is_written_and_returned(any_mode, call):
    x, expected = np.arange(6).reshape(2, 3) / 1.7, np.ones((2, 3))
    out = ae.asarray(expected)
    row = out[1]
    assert call(ae.asarray(x), out) is out
    call(x, expected)
    assert_same_bits(row, expected[1])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x, out: np.clip(x, 0.5, 2, out=out), TypeError),
        (lambda x, out: np.clip(out, 300, None, out=out), OverflowError),
        (lambda x, out: np.stack([out, out], out=out), ValueError),
    ],
)
def test_an_unfit_out_raises_at_the_call_and_stays_as_it_was(any_mode, call, error):
    out = ae.asarray(np.ones(3, np.int8))
    with pytest.raises(error):
        call(ae.asarray(np.ones(3)), out)
    assert out.tolist() == [1, 1, 1]


def test_a_handle_as_an_attribute_is_read_at_the_call(use_executor, stall):
    use_executor([Cpu(1)], execution="queued")
    x, k = ae.asarray(np.ones((3, 3))), ae.asarray(np.array(1))
    stall()
    result = np.triu(x, k)
    k[...] = 0
    stall.release()
    assert_same_bits(result, np.triu(np.ones((3, 3)), 1))


def test_the_dtype_is_known_though_the_shape_is_not(executor, stall):
    x = stall(np.ones(4, np.float32))
    some = x[x > 0]
    with ae.no_blocking():
        results = np.diff(some), np.fft.rfft(some), np.stack([some, some]), np.linalg.norm(some), np.clip(some, 0, 1)
        assert [result.dtype for result in results] == ["f4", "c8", "f4", "f4", "f4"]
