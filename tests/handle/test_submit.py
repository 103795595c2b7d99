import asyncio
import collections
import contextvars
import dataclasses
import functools
import threading

import numpy as np
import pytest
import trio

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.placement import where

Pair = collections.namedtuple("Pair", "left right")
request_id = contextvars.ContextVar("request_id")


def test_handles_become_read_only_arrays_wherever_they_are_nested(any_mode):
    def fn(x, items, *, pair, fn):
        arrays = [x, items[0], items[1]["y"], pair.left, pair.right]
        assert all(type(array) is np.ndarray and not array.flags.writeable for array in arrays)
        assert (items[2], fn) == ("text", 3)
        return sum(arrays)

    x = ae.asarray([1.0, 2.0])
    y = ae.submit(fn, x, [x + 1, {"y": x.sum()}, "text"], pair=Pair(ae.Variable(10.0), np.ones(2)), fn=3)
    assert (y.tolist(), y.shape, y.dtype) == ([17, 19], (2,), np.float64)


def test_it_runs_on_a_host_worker_whatever_is_requested(use_executor):
    use_executor([Emulated()])
    with ae.device("GPU:0"):
        x = ae.asarray([1.0])
        y = ae.submit(lambda x: np.array([threading.current_thread().name, str(x)]), x)
    assert where(y) == ("CPU:0", "CPU:0")
    assert y.resolve()[0].startswith("asyncexec CPU:0 #") and y.resolve()[1] == "[1.]"


def test_arguments_and_results_are_snapshots(executor, stall):
    array, kept = np.zeros(2), np.zeros(2)
    y = ae.submit(lambda gate, array: np.add(array, 1, out=kept), stall(), array)
    array[:] = 5
    stall.release()
    ae.sync.wait(y)
    kept[:] = 9
    assert y.tolist() == [1, 1]


def test_it_runs_even_if_its_handle_is_dropped(executor, stall):
    calls = []
    ae.submit(lambda gate, calls: calls.append(1) or 0, stall(), calls)
    stall.release()
    ae.sync.drain()
    assert calls == [1]


def test_ops_on_its_result_enqueue_without_waiting(executor, stall):
    with ae.no_blocking():
        y = (ae.submit(np.negative, stall(np.ones((2, 3)))).T + 1).sum(axis=0)
        with pytest.raises(ae.WouldBlockError):
            _ = y.shape
    stall.release()
    assert y.tolist() == [0, 0]


def test_a_failed_input_means_that_it_never_runs(executor):
    calls = []
    with pytest.raises(ZeroDivisionError):
        ae.submit(calls.append, ae.submit(lambda: 1 // 0)).resolve()
    assert calls == []


@pytest.mark.parametrize(
    ("result", "error", "text"),
    [
        (None, TypeError, "returned None"),
        ({"a": 1}, TypeError, r"\(dict\)"),
        ([[1], [1, 2]], ValueError, "ragged"),
        (np.ma.masked_equal([1, 2], 1), TypeError, "masked"),
    ],
    ids=["none", "dict", "ragged", "masked"],
)
def test_a_result_that_is_no_array(executor, result, error, text):
    with pytest.raises(error, match=text):
        ae.submit(lambda: result).resolve()


def test_results_that_numpy_takes_for_arrays(executor):
    results = [3, [1.5, 2], "text", np.float32(2), ae.asarray([4]) + 1]
    assert [ae.submit(lambda r=r: r).tolist() for r in results] == [3, [1.5, 2], "text", 2, [5]]


def test_mistakes_at_the_call(executor):
    with pytest.raises(TypeError, match="takes a function, not Handle"):
        ae.submit(ae.asarray(1))
    with pytest.raises(TypeError, match="async def function itself"):
        ae.submit(lambda: asyncio.sleep(0)).resolve()


async def read_context(scale=1):
    await asyncio.sleep(0)
    return request_id.get() * scale


class AsyncCallable:
    async def __call__(self):
        return await read_context()


@pytest.mark.parametrize("fn", [request_id.get, read_context, functools.partial(read_context, 1), AsyncCallable()])
def test_it_sees_the_callers_context(any_mode, fn):
    def call(number):
        request_id.set(number)
        handle = ae.submit(fn)
        request_id.set(-1)
        return handle

    assert [int(contextvars.copy_context().run(call, number)) for number in range(3)] == [0, 1, 2]


def test_async_functions_hold_no_worker(use_executor, stall):
    use_executor([Cpu(1)])
    stall()
    meeting = asyncio.Barrier(50)

    async def meet(number):
        await meeting.wait()
        return number

    assert ae.sync.gather(*(ae.submit(meet, number) for number in range(50)), timeout=30) == list(range(50))


def test_an_async_function_may_await_but_not_block(executor, stall):
    async def fn(x):
        pending = x + held
        with pytest.raises(ae.WouldBlockError):
            pending.resolve()
        with pytest.raises(RuntimeError, match="inside a kernel"):
            await ae.drain()
        stall.release()
        return ae.asarray(await pending) + ae.submit(lambda: 1)

    held = stall(np.ones(2))
    assert ae.submit(fn, ae.asarray([1.0, 2.0])).resolve(30).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("raised", "seen"), [(KeyError, KeyError), (asyncio.CancelledError, RuntimeError), (SystemExit, SystemExit)]
)
def test_an_async_failure_ends_only_its_node(executor, raised, seen):
    async def fail():
        await asyncio.sleep(0)
        raise raised

    with pytest.raises(seen) as error:
        ae.submit(fail).resolve(30)
    assert __file__ in error.value.__notes__[0]
    assert ae.submit(asyncio.sleep, 0, 5).resolve(30) == 5


def test_an_async_function_submitted_from_trio_runs_under_asyncio(executor):
    async def main():
        return await ae.submit(asyncio.sleep, 0.001, ae.asarray([7]))

    assert trio.run(main).tolist() == [7]


def test_close_finishes_async_functions(executor):
    y = ae.submit(asyncio.sleep, 0.05, 3)
    executor.close()
    assert int(y) == 3


def test_shared_lists_take_no_exponential_time_and_depth_has_a_limit(executor):
    shared = deep = [ae.asarray(1.0)]
    for _ in range(100):
        shared, deep = [shared, shared], [[deep]]
    assert int(ae.submit(len, shared)) == 2
    with pytest.raises(ValueError, match="nested 128 deep"):
        ae.submit(len, deep)


def test_a_frozen_dataclass_is_a_container_and_any_other_reaches_the_function(executor):
    frozen = dataclasses.make_dataclass("Frozen", ["x"], frozen=True)(ae.asarray([1.0]))
    model = dataclasses.make_dataclass("Model", ["x"])(np.ones(1))

    def fit(frozen, model):
        model.x = model.x + frozen.x
        return type(frozen.x) is np.ndarray

    assert ae.submit(fit, frozen, model).item() and model.x.tolist() == [2]
