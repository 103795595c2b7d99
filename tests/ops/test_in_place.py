import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits, is_set_aside
from tests.support.twins import run_twice


@pytest.fixture
def executor(use_executor):
    return use_executor([Cpu(1)])


def test_assignments_behind_pending_work_do_not_wait(executor, stall):
    x, zero = stall(np.ones(3000)), ae.asarray(0.0)
    with ae.no_blocking():
        for i in range(3000):
            x[i] = i if i % 2 else zero
    stall.release()
    assert_same_bits(x, np.arange(3000.0) * (np.arange(3000) % 2))


def test_a_read_sees_only_the_assignments_before_it(executor, stall):
    def program(x):
        view, seen = x[::-1], []
        for i, read in enumerate([x.copy, view.copy, lambda: x[0] + 0, x.sum]):
            x[0] = i + 10
            x[1] = i + 20
            seen.append(read())
        x[0] = 1
        x += 1
        x[0] = 5
        return seen

    run_twice(program, np.zeros(3), start=stall, then=stall.release)


def test_assignments_race_with_the_kernel_that_makes_them(use_executor):
    use_executor(execution="queued")
    x = ae.asarray(np.zeros(20_000, int))
    for i in range(20_000):
        x[i] = i
    assert_same_bits(x, np.arange(20_000))


def test_an_assignment_belongs_to_its_own_group(executor, stall):
    x = stall(np.zeros(2))
    x[0] = 1
    with pytest.raises(KeyError), ae.group():
        x[1] = 2
        raise KeyError
    stall.release()
    ae.sync.drain()
    assert is_set_aside(x) and x.tolist() == [1, 2]
