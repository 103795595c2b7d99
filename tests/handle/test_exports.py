"""``np.asarray`` and DLPack share a handle's memory, and nothing else changes through them."""

import asyncio
import ctypes
import gc
import pickle
import random
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_prompt_frees

SIZES = [6, 20_000, 600_000]
DTYPES = ["f8", ">i4", "M8[s]", "U7", "T", "i8,f4"]


def filled(size, dtype="f8", start=0):
    return np.arange(start, start + size).astype(dtype)


def address(array):
    return array.__array_interface__["data"][0]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [6, 40_000])
def test_writes_show_both_ways(any_mode, size, dtype):
    expected, other = filled(size, dtype), filled(2, dtype, 70)
    handle = ae.asarray(expected).copy()
    view, earlier = handle[1::2], handle.resolve()
    shared, part = np.asarray(handle), np.asarray(view)
    shared[1], expected[1] = other[0], other[0]
    handle[3], expected[3] = other[1], other[1]
    view[2:], expected[5::2] = handle[0], expected[0]
    for found in (handle, shared, handle.copy()):
        assert_same_bits(found, expected)
    for found in (view, part, handle[1::2]):
        assert_same_bits(found, expected[1::2])
    assert_same_bits(earlier, filled(size, dtype))

    del shared, part, found
    handle[0], expected[0] = other[1], other[1]
    assert_same_bits(handle, expected)
    assert_same_bits(view, expected[1::2])


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, lambda handle: np.asarray(handle.data)])
@pytest.mark.parametrize("size", SIZES)
def test_nothing_from_before_changes_through_an_export(executor, stall, size, export):
    source = filled(size)
    handle, borrowed = ae.asarray(source) + 0, ae.asarray(source, copy=False)
    variable = ae.Variable(handle)
    resolved, doubled, waiting, read = handle.resolve(), handle * 2, handle + stall(np.zeros(1)), variable.read()
    for each in (handle, borrowed, read):
        export(each)[...] = -1
        assert (each == -1).all()
    np.array(variable)[...] = -1
    stall.release()
    for found in (source, resolved, doubled / 2, waiting, variable.read()):
        assert_same_bits(found, filled(size))


@pytest.mark.parametrize("size", SIZES)
def test_an_op_reads_an_exported_handle_as_it_was_at_the_call(any_mode, size):
    handle = ae.asarray(filled(size))
    shared, view = np.asarray(handle), handle[::-2]
    calls = [lambda x: x * 2 + 1, np.sort, np.sum, lambda x: np.broadcast_to(x, (2, len(x))) + 0]
    for turn in range(2):
        results = [(call(x), call(array)) for call in calls for x, array in ((handle, shared), (view, shared[::-2]))]
        results += [(ae.submit(np.copy, view), shared[::-2].copy()), (handle.resolve(), shared.copy())]
        shared += turn + 1
        for found, expected in results:
            assert_same_bits(found, expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_reads_and_writes_through_both_agree_with_numpy(any_mode, seed):
    rng = random.Random(seed)
    size, dtype = rng.choice([(12, "f8"), (12, "m8[s]"), (36_000, "f8"), (36_000, "m8[s]"), (300_000, "f8")])
    array = filled(size, dtype).reshape(-1, 6)
    handle, exports, results = ae.asarray(array) * 1, [], []
    keys = [np.s_[...], np.s_[1], np.s_[::-1, 2:], np.s_[:, 3]]
    for turn in range(25):
        key, step = rng.choice(keys), rng.randrange(7)
        if step == 0:
            exports.append((np.asarray(handle[key]), array[key]))
        elif step == 1:
            exports.clear()
        elif step == 2:
            for target in rng.choice(exports) if exports else ():
                target += turn
        elif step == 3:
            for target in (handle, array):
                target[key] += target[key] // 3
        elif step == 4:
            for target in (handle, array):
                target[np.array([1, 0])] = target[:2] * 2
        else:
            results.append((handle[key] * 2 if step == 5 else handle[key].resolve() * 2, array[key] * 2))
        for found, expected in exports:
            assert_same_bits(found, expected, f"turn {turn}")
    for found, expected in [*results, (handle, array)]:
        assert_same_bits(found, expected)


def test_a_write_to_exported_memory_waits_for_its_source(executor, stall):
    handle, source = ae.asarray(np.zeros(4)), stall()
    shared = np.asarray(handle)
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError, match="asarray"):
        handle += source
    stall.release()
    handle += source + 1
    assert shared.tolist() == [2] * 4


@needs_prompt_frees
@pytest.mark.parametrize("dtype", ["f8", "M8[s]"])
def test_memory_that_nobody_else_holds_is_never_copied(executor, dtype):
    handle = ae.asarray(filled(600_000, dtype)).copy()
    first = address(handle.resolve())
    assert address(np.asarray(handle)) == first
    handle[1:] = handle[0]
    with ae.borrow(handle) as lent:
        assert address(lent) == first
    del lent
    assert address(handle.resolve()) == first


@pytest.mark.parametrize("dtype", ["f8", "M8[s]"])
def test_an_op_copies_only_the_view_that_it_reads(use_executor, dtype):
    use_executor(execution="queued")
    handle = ae.asarray(filled(1_000_000, dtype).reshape(1000, 1000))
    shared = np.asarray(handle)
    tracemalloc.start()
    try:
        row, element, last = handle[3].copy().resolve(), handle[4, 5].resolve(), handle.item(-1)
        assert tracemalloc.get_traced_memory()[1] < shared.nbytes / 10
    finally:
        tracemalloc.stop()
    assert (row.tolist(), element, last) == (shared[3].tolist(), shared[4, 5], shared.item(-1))


def test_a_large_copy_is_logged_once_with_the_users_line(executor, caplog):
    handle = ae.asarray(np.zeros(2**21))
    shared = np.asarray(handle)
    ae.sync.wait(handle[:1000] + 1)
    assert not caplog.records
    ae.sync.wait(np.sort(handle), np.sort(handle))
    assert [__file__ in message for message in caplog.messages] == [True]
    assert np.shares_memory(shared, handle)


def test_a_pure_function_sees_a_write_through_an_export_of_what_it_captured(executor):
    weights = ae.asarray([1.0, 2.0])
    scaled = ae.function(lambda x: x * weights + weights[1:], pure=True)
    assert scaled(np.ones(2)).tolist() == [3, 4]
    shared = np.asarray(weights)
    for number in (5, 7):
        shared[1] = number
        assert scaled(np.ones(2)).tolist() == [1 + number, 2 * number]


def test_an_address_stays_valid_and_shared(executor):
    handle = ae.asarray(np.zeros(3))
    pointer = ctypes.cast(handle.ctypes.data, ctypes.POINTER(ctypes.c_double))
    gc.collect()
    resolved = handle.resolve()
    handle += 1
    pointer[0] += 4
    assert (handle.tolist(), resolved.tolist()) == ([5, 1, 1], [0, 0, 0])


@pytest.mark.parametrize(
    "copy",
    [
        np.array,
        ae.Handle.to_numpy,
        lambda handle: np.asarray(handle, copy=True),
        lambda handle: np.asarray(handle, "f4"),
        lambda handle: np.from_dlpack(handle, copy=True),
        lambda handle: pickle.loads(pickle.dumps(handle)),
    ],
)
@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_a_copy_that_was_asked_for_is_private_and_writable(use_executor, copy, device):
    use_executor([Cpu(1), Emulated()])
    handle = ae.asarray(np.zeros((2, 3)), device=device).T
    copy(handle)[0] = 1
    assert not handle.resolve().any()


def test_a_devices_array_is_never_given_out_so_that_a_write_is_lost(use_executor):
    use_executor([Cpu(1), Emulated()])
    handle = ae.asarray([1.0, 2.0], device="GPU:0")
    copy = np.asarray(handle)
    assert copy.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        copy[0] = 0
    with pytest.raises(ValueError, match="GPU:0"):
        np.asarray(handle, copy=False)
    for copy in (None, False):
        with pytest.raises(BufferError, match="copy=True"):
            np.from_dlpack(handle, copy=copy)
    with ae.borrow(handle) as lent:
        lent[0] = 5
    assert handle.tolist() == [5, 2]


@pytest.mark.parametrize("make", [lambda x: x.sum(), lambda x: x.astype("f4")])
def test_copy_false_refuses_a_scalar_and_another_dtype(executor, make):
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(make(ae.asarray([1.0])), "f8", copy=False)


@pytest.mark.parametrize("dtype", DTYPES)
def test_no_flag_lets_a_resolved_array_change_its_handle(executor, dtype):
    handle = ae.asarray(filled(4, dtype))
    resolved = handle.resolve()
    try:
        resolved.flags.writeable = True
    except ValueError:
        return
    resolved[0] = resolved[1]
    assert_same_bits(handle, filled(4, dtype))


def test_a_failure_comes_out_of_an_export_and_a_closed_executor_does_not_matter():
    with ae.Executor([Cpu(1)]):
        failed, fine = ae.submit(lambda: 1 / 0), ae.asarray(np.zeros(3))[1:] + 1
    with pytest.raises(ZeroDivisionError):
        np.asarray(failed)
    shared = np.asarray(fine)
    fine[0] = 5
    np.add.at(fine, [1], fine[:1].astype("U3").astype(float))
    assert shared.tolist() == fine.tolist() == [5, 6]


@pytest.mark.parametrize("dtype", ["f8", "m8[s]"])
def test_no_write_is_lost_while_other_threads_export_and_read(executor, dtype):
    handle = ae.asarray(np.zeros((3, 20_000), dtype))

    def work(row):
        for turn in range(60):
            before = handle[row] * 2
            if turn % 2:
                np.asarray(handle)[row] += 1
            else:
                handle[row] += 1
            assert (before.resolve().astype(int) == 2 * turn).all()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
    assert (handle.resolve().astype(int) == 60).all()


@pytest.mark.parametrize(
    "part", [np.asarray, np.transpose, lambda v: v[0], lambda v: v[1:][0], lambda v: next(iter(v))]
)
def test_a_write_that_would_not_reach_a_variable_raises(any_mode, part):
    variable = ae.Variable(np.zeros((2, 2)))
    view = part(variable)
    for write in (lambda: view.__setitem__(0, 5), lambda: view.fill(5), lambda: view.__iadd__(5)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert not np.any(view + variable)


@needs_prompt_frees
@pytest.mark.parametrize("is_async", [False, True])
def test_waiting_for_an_export_copies_nothing(use_executor, is_async):
    async def borrowed(handle):
        async with ae.borrow(handle) as array:
            return array

    def make():
        addresses.append((array := np.ones(100_000)).ctypes.data)
        while not result._current().cell.waiters:
            time.sleep(0.001)
        return array

    use_executor()
    addresses, is_made = [], threading.Event()
    result = ae.op(lambda x: is_made.wait(30) and make(), infer=lambda x: x)(np.ones(100_000))
    is_made.set()
    shared = asyncio.run(borrowed(result)) if is_async else np.asarray(result)
    assert [shared.ctypes.data] == addresses
