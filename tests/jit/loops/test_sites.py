"""Which loops are compiled, when, and what ``explain`` says of the others."""

import logging
import threading
import time

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._fusion.compiler import COMPILER
from asyncexec._jit.loops.sites import MAX_UNITS, LoopSite
from asyncexec._jit.loops.unit import Unit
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


def test_a_running_loop_goes_from_its_draft_to_its_final_code(monkeypatch):
    @ae.jit
    def count(words):
        turns = 0
        while not words[1]:
            words[0] += 1
            turns += 1
        words[2] = turns

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.001)

    may_finish, compile_unit = threading.Event(), Unit.compile
    monkeypatch.setattr(
        Unit, "compile", lambda unit, is_draft: (is_draft or may_finish.wait(60)) and compile_unit(unit, is_draft)
    )
    words, [site] = np.zeros(3, int), [site for site in count._twin.sites if isinstance(site, LoopSite)]
    thread = threading.Thread(target=count, args=[words], daemon=True)
    thread.start()
    try:
        wait_until(lambda: site.has_code)
        wait_until(lambda before=words[0]: words[0] > before + 10**7)
        before = site.gate.saved  # it grows only when native code is left
        may_finish.set()
        COMPILER.wait()
        wait_until(lambda: site.gate.saved > before)
    finally:
        may_finish.set()
        words[1] = 1
    thread.join(60)
    assert words[0] == words[2]
    assert "leaves" not in count.explain()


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


def test_an_outer_loop_is_given_up_if_it_only_slows_an_inner_one():
    @ae.jit(wait=True)
    def work(a, rows):
        total = 0.0
        for i in range(200):
            total += (a * i).sum() + (a + i).sum()
            for row in rows:
                total += row["x"]
        return total

    arguments = np.ones(500), [{"x": 1.0}] * 300
    assert work(*arguments) == work.__wrapped__(*arguments)
    assert work.explain().count("loop not compiled") == 2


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
