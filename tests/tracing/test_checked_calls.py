"""A traced call that raises an op's error changes no variable."""

import contextlib

import numpy as np
import pytest

import asyncexec as ae

pytestmark = [pytest.mark.usefixtures("executor"), pytest.mark.parametrize("pure", [False, True])]
GOOD, BAD = np.array([1]), np.array([7])


def test_no_variable_changes_and_no_later_impure_op_runs(pure, caplog):
    before, after, table, sent = ae.Variable(0), ae.Variable([0, 0]), ae.asarray(np.arange(3.0)), []

    @ae.function(pure=pure)
    def look_up(index):
        before.assign_add(1)
        found = table[index] + 1
        after.assign_add(1)
        ae.submit(lambda: sent.append("sent") or 0)
        return found

    outcomes = []
    for index in (BAD, GOOD, BAD):
        try:
            outcomes.append(look_up(index).tolist())
        except IndexError:
            outcomes.append((int(before), after.read().tolist(), len(sent)))
    assert outcomes == [(0, [0, 0], 0), [2.0], (1, [1, 1], 1)]
    assert not caplog.records


def test_nor_when_the_handler_is_inside(pure):
    calls, table = ae.Variable(0), ae.asarray(np.ones(3))

    @ae.function(pure=pure)
    def check(index):
        calls.assign_add(1)
        with contextlib.suppress(IndexError):
            table[index]

    with pytest.raises(IndexError):
        check(BAD)
    check(GOOD)
    assert int(calls) == 1


def test_nor_for_an_error_of_arithmetic(pure):
    calls = ae.Variable(0)
    invert = ae.function(lambda x: (calls.assign_add(1), 1 / x)[1], pure=pure)
    with np.errstate(divide="raise"):
        try:
            invert(np.zeros(2))
        except FloatingPointError:
            invert(np.ones(2))
    assert int(calls) == 1


@pytest.mark.parametrize("options", [{"execution": "blocking"}, {"max_pending_nodes": 2}])
def test_nor_on_other_executors(pure, options):
    with ae.Executor(**options):
        calls, table = ae.Variable(0), ae.asarray(np.ones(100_000))
        f = ae.function(lambda i: (calls.assign_add(1), (table * 2 + 1)[i * 100_000 - 1])[1], pure=pure)
        try:
            f(BAD)
        except IndexError:
            assert f(GOOD).tolist() == [3]
        assert int(calls) == 1
