import weakref

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._array.keys import key_of
from asyncexec._runtime import runtime
from tests.support.checks import assert_same_bits
from tests.support.marks import FREE_THREADED


def test_equal_scalars_of_different_types_share_no_plan(any_mode):
    for dtype in (bool, np.int8, np.float32):
        array = np.ones(3, dtype)
        for _ in range(2):
            for scalar in (1, 1.0, True, 1 + 0j, np.float64(1), np.int64(1), 2, 3):
                assert_same_bits(ae.asarray(array) * scalar, array * scalar)
                assert_same_bits(ae.asarray(array) ** scalar, array**scalar)


def test_a_cached_plan_still_checks_each_scalar(any_mode):
    x = ae.asarray(np.ones(3, np.uint8))
    assert (x + 1).tolist() == [2, 2, 2]
    with pytest.raises(OverflowError):
        x + 300
    assert x[2].item() == 1
    with pytest.raises(IndexError):
        x[3]


def test_attributes_that_compare_equal_have_distinct_keys():
    lookalikes = [0, 0.0, -0.0, False, 0j, np.int64(0), np.float32(0), (0,), [0], (False,), np.zeros(()), None]
    lookalikes += ["float64", np.dtype("float64"), np.float64, float, slice(0), slice(None, 0, 1)]
    assert len({key_of(item) for item in lookalikes}) == len(lookalikes)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, one: x.sum(one),
        lambda x, one: np.max(x, axis=one),
        lambda x, one: x.mean(0, keepdims=one),
        lambda x, one: x.reshape(one, -1),
        lambda x, one: x.transpose(one, 0),
    ],
)
def test_remembered_attributes_tell_lookalikes_apart(any_mode, call):
    array = np.arange(6.0).reshape(2, 3)
    for one in [1, True, 1.0, np.int64(1), (1,), (1.0,), np.array(1)] * 2:
        try:
            expected = call(array, one)
        except TypeError:
            with pytest.raises(TypeError):
                call(ae.asarray(array), one)
        else:
            assert_same_bits(call(ae.asarray(array), one), expected)


def test_a_handle_given_as_an_attribute_is_not_kept(executor, no_gc):
    x, axis = ae.asarray(np.ones((2, 3))), ae.asarray(1)
    assert x.sum(axis).shape == (2,)
    assert x.reshape(axis, -1).shape == (1, 6)
    alive = weakref.ref(axis._current())
    del axis
    assert alive() is None


def test_a_repeated_call_is_planned_once(use_executor):
    plans = use_executor(execution="queued")._runtime.plans
    x, seen = ae.asarray(np.ones((9, 3))), {}
    for row in range(9):
        with ae.group():
            (x[row] * (row + 0.5)).sum(axis=0)
        seen |= dict.fromkeys(plans.values())
    assert [plan.op.name for plan in seen] == ["multiply", "sum"]


@pytest.mark.skipif(FREE_THREADED, reason="the ready path needs the interpreter lock")
def test_a_loop_over_growing_slices_of_ready_data_plans_nothing(executor):
    x = ae.asarray(np.ones(100))
    for stop in range(1, 100):
        x[stop] = x[:stop] @ x[:stop] % 3
    assert not executor._runtime.plans


def test_the_cache_is_bounded(use_executor, monkeypatch):
    executor = use_executor(execution="queued")
    monkeypatch.setattr(runtime, "_MAX_PLANS", 16)
    for length in range(2000):
        assert (ae.asarray(np.ones(length)) + 1).shape == (length,)
    assert len(executor._runtime.plans) <= 16
    ae.sync.drain()
    assert len(executor._runtime.host._types) <= 300
