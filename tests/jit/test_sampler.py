"""Hot code is found, even where the sampler's thread can never see it, and looking changes nothing."""

import time

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._jit import sampler
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_native_loops

pytestmark = [needs_native_loops, pytest.mark.usefixtures("executor")]


@pytest.fixture
def blind_sampler(monkeypatch):
    """As it is when a program lets go of the interpreter lock more often than every 5 ms, and only outside its loop."""
    monkeypatch.setattr(sampler, "_stacks", list)


def with_for(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += 0.5 * y[i - 1]
    return y


def with_while(x):
    y, i = x.copy(), 1
    while i < len(y):
        y[i] += 0.5 * y[i - 1]
        i += 1
    return y


def in_a_callee(x):
    def smooth(y):
        for i in range(1, len(y)):
            y[i] += 0.5 * y[i - 1]
        return y

    return smooth(np.sort(x))


class Filter:
    def smooth(self, y):
        for i in range(1, len(y)):
            y[i] += 0.5 * y[i - 1]
        return y

    def __call__(self, x):
        return self.smooth(np.sort(x))


def call_until_compiled(compiled, x):
    expected, deadline = compiled.__wrapped__(x), time.monotonic() + 30
    while "loop compiled" not in compiled.explain():
        assert time.monotonic() < deadline, compiled.explain()
        compiled(x)
    assert_same_bits(compiled(x), expected)


@pytest.mark.usefixtures("blind_sampler")
@pytest.mark.parametrize("function", [with_for, with_while, in_a_callee])
def test_a_loop_samples_itself(function):
    call_until_compiled(ae.jit(function), np.linspace(1, 0, 600))


def test_a_result_stays_a_temporary_that_numpy_can_reuse():
    def halved(x):
        result = x * 0.5 + 1
        return result

    def scaled(x, y):
        return halved(x) * y

    x, y, compiled = np.ones((260, 260), order="F"), np.ones((260, 260)), ae.jit(scaled)
    assert {compiled(x, y).strides for _ in range(2000)} == {scaled(x, y).strides}


def test_statements_of_a_callee_are_fused():
    def formula(x):
        return x * x * 0.5 + x * 3 - 1

    compiled, x, deadline = ae.jit(lambda x: formula(np.sort(x))), np.ones(300_000), time.monotonic() + 30
    while "fused" not in compiled.explain():
        assert time.monotonic() < deadline
        assert compiled(x)[0] == 2.5


@pytest.mark.usefixtures("blind_sampler")
def test_a_callee_is_found_though_its_first_calls_were_tiny():
    compiled = ae.jit(Filter())
    for _ in range(5):
        compiled(np.ones(1))
    assert "loop compiled" not in compiled.explain()
    call_until_compiled(compiled, np.linspace(1, 0, 600))
