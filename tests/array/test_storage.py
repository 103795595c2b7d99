"""Views and writes on a shared storage: what they keep alive, what they copy, and what they wait for."""

import contextlib
import gc
import sys
import threading
import time
import tracemalloc
import weakref

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_prompt_frees
from tests.support.stall import PATIENCE

MB = 2**20

pytestmark = pytest.mark.usefixtures("executor")


class RequestError(Exception):
    pass


@pytest.fixture
def busy_workers(make_stall):
    """No worker takes anything new until the block ends."""

    @contextlib.contextmanager
    def block():
        stalls = [make_stall(), make_stall()]
        for stall in stalls:
            stall()
        yield
        for stall in stalls:
            stall.release()

    return block


@pytest.fixture
def memory():
    tracemalloc.start()
    yield tracemalloc
    tracemalloc.stop()


def soon(condition):
    """Whether it comes true once other threads have let go."""
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        gc.collect()
    return condition()


@needs_prompt_frees
def test_a_reshape_that_copies_frees_its_pending_source(memory, stall):
    corner = stall(np.ones((2048, 1024)))[:4, :4].reshape(-1)
    stall.release()
    assert corner.tolist() == [1] * 16
    assert soon(lambda: memory.get_traced_memory()[0] < 4 * MB)


def test_a_slice_of_slices_holds_no_chain_of_them():
    base = rest = ae.asarray(np.zeros(1501))
    first = weakref.ref(rest := rest[:])
    for _ in range(1500):
        rest = rest[1:]
        rest[0] = 1
    assert first() is None
    assert base.resolve().sum() == 1500


def test_a_view_taken_after_a_write_is_cancelled_with_its_group(stall):
    calls = []
    source = stall(np.zeros((4, 4)))
    with pytest.raises(RequestError), ae.group():
        body = ae.op(lambda x: calls.append(1) or x + 1, infer=lambda x: x)(source)[1:]
        body[0] = 5
        column = body[:, 0]
        raise RequestError
    stall.release()
    ae.sync.drain()
    assert calls == []
    with pytest.raises(ae.NodeCancelledError):
        column.resolve()


def test_a_view_that_is_read_after_a_write_keeps_the_priority_of_its_group(use_executor, stall):
    use_executor([Cpu(1)])
    urgent, was_done = [], []
    source = stall(np.zeros(4))
    for _ in range(20):
        ae.submit(lambda: was_done.append(urgent[0].done()) or 0)
    with ae.group(priority=1):
        x = source + 1
        urgent.append(x[1:])
        x[1] = 5
        result = urgent[0].future()
    stall.release()
    assert result.result(PATIENCE).tolist() == [5, 1, 1]
    ae.sync.drain()
    assert was_done.count(False) <= 2


@needs_prompt_frees
@pytest.mark.parametrize("from_another_thread", [False, True])
def test_row_updates_between_searches_need_no_second_table(busy_workers, from_another_thread):
    rng = np.random.default_rng(0)
    plain, rows = rng.random((16384, 128)), 2 * rng.random((100, 128))

    def search_and_update(table):
        found = []
        for i, row in enumerate(rows):
            found.append((table @ row).argmax())
            if from_another_thread:
                writer = threading.Thread(target=table.__setitem__, args=(i, row))
                writer.start()
                writer.join()
            else:
                table[i] = row
        return found

    table = ae.asarray(plain)
    tracemalloc.start()
    try:
        with busy_workers():
            found = search_and_update(table)
        ae.sync.wait(*found, table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [int(index) for index in found] == search_and_update(plain)
    assert_same_bits(table, plain)
    assert peak < 0.9 * plain.nbytes


def test_a_write_does_not_wait_for_a_users_kernel_that_reads(stall):
    x = ae.asarray(np.zeros(10**6))
    reader = stall(x)
    x[:] = 1
    assert x.resolve(PATIENCE).min() == 1
    stall.release()
    assert reader.resolve().max() == 0


@pytest.mark.parametrize("size", [4, 10**6])
@pytest.mark.parametrize(
    "export",
    [
        lambda x: x.resolve(),
        lambda x: x.resolve()[1:],
        lambda x: x[1:].resolve(),
        lambda x: np.array(x),
        lambda x: memoryview(x.resolve()),
        lambda x: x.future().result(),
        lambda x: np.from_dlpack(x, copy=True),
    ],
)
def test_a_write_never_changes_what_was_given_out(export, size):
    x = ae.asarray(np.zeros(size)) + 0
    view, exported = x[1:], export(x)
    x += 1
    view[0] = 5
    assert x.resolve()[:3].tolist() == [1, 5, 1]
    assert view.resolve()[:2].tolist() == [5, 1]
    assert not np.asarray(exported).any()


@needs_prompt_frees
def test_a_dropped_op_frees_what_its_kernel_refers_to():
    def use_once():
        weights = np.ones(MB)
        assert ae.op(lambda x: x * weights[:4], name="scale")(np.ones(4)).resolve().sum() == 4
        return weakref.ref(weights)

    weights = use_once()
    assert soon(lambda: weights() is None)


def test_taking_a_little_of_a_large_strided_array_copies_nothing_on_the_caller(busy_workers, memory):
    plain = np.arange(4.0 * MB).reshape(2048, 2048)
    strided = ae.asarray(plain).T
    with busy_workers():
        memory.clear_traces()
        taken = np.take(strided, [1, 5, 9])
        assert memory.get_traced_memory()[1] < 4 * MB
    assert_same_bits(taken, np.take(plain.T, [1, 5, 9]))


def test_an_op_on_a_few_very_long_strings_is_left_to_a_worker(busy_workers):
    texts = ae.asarray(np.full(200, "a" * 40_000))
    with busy_workers():
        joined = texts + texts
        assert not joined.done()
    assert joined.resolve()[0] == "a" * 80_000


def test_a_huge_snapshot_warns_once_for_each_line():
    huge = np.broadcast_to(np.zeros(1, np.uint8), (257 * MB,))
    with pytest.warns(UserWarning, match=r"copy=False") as caught:
        ae.asarray(np.uint8(1)) + huge
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("make", [ae.asarray, ae.Variable])
def test_a_resolved_row_does_not_keep_its_table(make):
    table = make(np.ones((4096, 128)))
    row = table[3].resolve()
    assert row.base is None
    assert not row.flags.writeable
    assert_same_bits(row, np.ones(128))


def test_a_write_keeps_to_its_view_whenever_the_base_is_computed(use_executor):
    """The view drops its steps once the data exist, which may be in the middle of the call that writes to it."""
    use_executor([Cpu(1)], execution="queued")
    x, interval = ae.asarray(np.ones((2, 2))), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(3000):
            base = x.copy()
            row = base[1]
            row *= 2
            assert base.tolist() == [[1, 1], [2, 2]]
    finally:
        sys.setswitchinterval(interval)
