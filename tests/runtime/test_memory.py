"""Buffers are never changed under a user, and are freed as soon as nothing needs them."""

import weakref

import numpy as np
import pytest

import asyncexec as ae
from tests.support.marks import needs_prompt_frees

LARGE = 2**18


def buffer_of(handle):
    return weakref.ref(handle.resolve().base.base)


def test_the_caller_may_overwrite_its_array_right_after_the_call(executor, stall):
    array = np.ones(LARGE)
    pending = stall(np.zeros(1))
    results = [pending + array, ae.asarray(array) + pending, ae.submit(lambda a, _: a, array, pending)]
    array[:] = 7
    stall.release()
    assert all((result.resolve() == 1).all() for result in results)


@pytest.mark.parametrize("keep", [lambda x: x.resolve(), lambda x: x.resolve()[::2], lambda x: x[::2], lambda x: x])
def test_a_result_never_changes_while_later_ops_reuse_buffers(executor, stall, keep):
    x = ae.asarray(np.ones(LARGE)) + 1
    kept = keep(x)
    y = x * stall(np.array(3.0)) + 1
    del x
    stall.release()
    assert (y.resolve() == 7).all()
    assert (np.asarray(kept) == 2).all()


def test_a_borrowed_array_is_never_reused(executor, stall):
    array = np.ones(LARGE)
    y = ae.asarray(array, copy=False) * stall(np.array(3.0))
    stall.release()
    assert y.resolve()[0] == 3
    assert (array == 1).all()


@needs_prompt_frees
def test_a_sole_owner_reuses_its_buffer(executor, stall):
    x = ae.asarray(np.ones(LARGE))
    buffer = buffer_of(x)
    y = x * stall(np.array(3.0)) + 1
    del x
    stall.release()
    assert y.resolve().base.base is buffer()
    assert (y.resolve() == 4).all()


@pytest.mark.parametrize("size", [4, LARGE])
@needs_prompt_frees
def test_nothing_idle_keeps_the_last_result_or_its_ancestors(use_executor, no_gc, size):
    executor = use_executor(execution="queued")
    x = ae.asarray(np.ones(size))
    first = buffer_of(x)
    y = np.sort(x + 1) * 2
    last = buffer_of(y)
    del x
    executor.stats()
    assert first() is None
    del y
    assert last() is None
