"""Which loops are compiled, when, and what ``explain`` says of the others."""

import logging
import time

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._jit.loops.sites import MAX_UNITS, LoopSite
from tests.support.marks import needs_native_loops

pytestmark = [needs_native_loops, pytest.mark.usefixtures("executor")]


def helper(a):
    for i in range(1, len(a)):
        a[i] = 0.5 * (a[i] + a[i - 1])


def test_a_loop_that_is_running_is_compiled_once_it_is_hot():
    def work(a, is_done):
        while not is_done():
            helper(a)

    compiled, deadline = ae.jit(work), time.monotonic() + 60
    compiled(np.ones(50_000), lambda: "loop compiled" in compiled.explain() or time.monotonic() > deadline)
    assert f"{__file__}:{helper.__code__.co_firstlineno + 1}: loop compiled" in compiled.explain()


def test_cold_code_is_left_alone():
    @ae.jit
    def work(a):
        for i in range(len(a)):
            a[i] += 1

    work(np.ones(3))
    assert "loop compiled" not in work.explain()


def test_explain_names_the_statement_and_the_reason():
    @ae.jit(wait=True)
    def work(a):
        for item in a:
            repr(item)

    work(np.ones(3))
    assert "loop not compiled: Python must run line" in work.explain()
    assert "`repr(item)`, since it calls `repr`" in work.explain()


def test_a_loop_that_leaves_in_every_turn_is_given_up():
    @ae.jit(wait=True)
    def work(a):
        for item in a:
            if item:
                str(item)

    work(np.ones(5000))
    assert "it left too often" in work.explain()


def test_under_jit_false_a_hot_loop_logs_once(make_executor, caplog):
    @ae.jit(wait=True)
    def work(a):
        for i in range(len(a)):
            a[i] += 1

    a = np.zeros(3)
    with make_executor(jit=False).activate(), caplog.at_level(logging.WARNING, "asyncexec"):
        work(a), work(a)
    assert a.tolist() == [2, 2, 2]
    assert ["the extra `jit` would compile it" in record.message for record in caplog.records] == [True]
    work(a)
    assert "loop compiled" in work.explain()


def test_a_loop_keeps_a_bounded_number_of_units():
    @ae.jit(wait=True)
    def work(a):
        for i in range(len(a)):
            a[i] += a[i]

    for dtype in "bBhHiIlLfd":
        work(a := np.ones(3, dtype))
        assert a.tolist() == [2, 2, 2]
    [site] = [site for site in work._twin.sites if isinstance(site, LoopSite)]
    assert len(site.gate.units) == MAX_UNITS
