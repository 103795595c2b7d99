"""While long built-in kernels hold every worker, short ones still run."""

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits, check_invariants
from tests.support.stall import PATIENCE

LONG = np.ones(2**20)


@pytest.fixture
def held(use_executor, stall):
    """A long division on the only worker, held inside NumPy's callback for its error."""
    use_executor([Cpu(1)], execution="queued")
    with np.errstate(divide="call", call=lambda *_: stall.kernel(None)):
        handle = ae.asarray(LONG) / 0
    assert stall.started.wait(PATIENCE)
    return handle


def test_a_small_request_passes_long_kernels(held):
    x = np.linspace(0, 1, 1000)
    assert_same_bits(np.tanh(ae.asarray(x) * 2).sum().resolve(PATIENCE / 2), np.tanh(x * 2).sum())
    with pytest.raises(IndexError):
        ae.asarray(x)[ae.asarray([1000])].resolve(PATIENCE / 2)
    assert not held.done()
    check_invariants(ae.current_executor())


@pytest.mark.parametrize("priority", [0, 1])
def test_a_short_node_passes_neither_its_callers_earlier_work_nor_a_higher_priority(held, stall, priority):
    with ae.group(priority):
        long = ae.asarray(LONG) + 1
    short = ae.asarray([1]) + 1
    with pytest.raises(TimeoutError):
        short.resolve(0.05)
    stall.release()
    assert (short.resolve()[0], long.resolve()[0]) == (2, 2)
