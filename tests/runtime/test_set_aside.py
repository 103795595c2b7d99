"""Cancelling a group stops its work, and destroys no state."""

import asyncio
import contextlib
import contextvars
import functools
import threading
import time
import weakref

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits, check_invariants, is_set_aside
from tests.support.marks import needs_block_loop, needs_prompt_frees

LARGE = 300_000


class RequestError(Exception):
    pass


@contextlib.contextmanager
def cancelled(priority=0):
    with contextlib.suppress(RequestError), ae.group(priority):
        yield
        raise RequestError


class Counted:
    """A pure op that counts its runs."""

    def __init__(self):
        self.runs = []
        self._op = ae.op(lambda x: self.runs.append(1) or x + 1, infer=lambda x: x, pure=True)

    def __call__(self, x):
        return self._op(x)


@pytest.fixture
def counted():
    return Counted()


@pytest.fixture(autouse=True)
def one_worker(use_executor):
    executor = use_executor([Cpu(1)])
    yield executor
    check_invariants(ae.current_executor())


def set_aside():
    return ae.current_executor().stats().set_aside


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


async def first_completed(handle):
    async for done in ae.as_completed([handle]):
        return await done


def poll(handle):
    assert not handle.done()
    wait_until(handle.done)
    return handle


NEEDS = {
    "resolve": lambda h: h.resolve(30),
    "await": lambda h: asyncio.run(asyncio.wait_for(h, 30)),
    "gather": lambda h: ae.sync.gather(h, h)[1],
    "as_completed": lambda h: asyncio.run(first_completed(h)),
    "future": lambda h: h.future().result(30),
    "done": poll,
    "op": lambda h: h + 0,
    "view": lambda h: h[::-1][::-1] + 0,
    "submit": lambda h: ae.submit(np.copy, h),
    "kernel": lambda h: ae.submit(lambda: h.resolve(30)),
    "traced": lambda h: ae.function(lambda x: x + 0)(h),
    "variable": lambda h: ae.Variable(h).read(),
    "export": np.asarray,
}


@pytest.mark.parametrize("need", NEEDS.values(), ids=NEEDS)
def test_a_pure_result_is_computed_only_when_it_is_needed(stall, counted, need):
    source = stall()
    with cancelled():
        result = counted(counted(source) * 2)
    stall.release()
    ae.sync.drain()
    assert not counted.runs and set_aside() == 3
    assert_same_bits(need(result), np.full(4, 5.0))
    assert len(counted.runs) == 2 and set_aside() == 0


def test_only_what_is_needed_is_resumed(stall, counted):
    source = stall()
    with cancelled():
        shared = counted(source)
        needed, unneeded = shared + 1, counted(shared)
    stall.release()
    assert needed.tolist() == [3] * 4
    assert is_set_aside(unneeded) and len(counted.runs) == 1


def test_resumed_work_belongs_to_the_group_that_needs_it(stall, counted):
    source = stall()
    with cancelled():
        cached = counted(source)
    with cancelled():
        derived = cached + 1
        assert not is_set_aside(cached)
    assert is_set_aside(cached) and is_set_aside(derived)
    with contextlib.suppress(TimeoutError), ae.group():
        cached.resolve(0.01)
    assert is_set_aside(cached)


def test_work_that_was_spared_for_another_group_stops_with_that_one(stall):
    source, outside = stall(), contextvars.copy_context()
    other = ae.group()
    outside.run(other.__enter__)
    with cancelled():
        first = source + 1
        second = outside.run(np.add, first, 1)
    assert not is_set_aside(first)
    outside.run(other.__exit__, RequestError, None, None)
    assert is_set_aside(first) and is_set_aside(second)


@pytest.mark.parametrize(
    "wait", [lambda h: asyncio.wait_for(h, 30), first_completed, lambda h: asyncio.wrap_future(h.future())]
)
async def test_a_wait_that_outlives_its_group_gets_the_result(stall, wait):
    source = stall()
    with cancelled():
        waiter = asyncio.ensure_future(wait(source + 1))
        await asyncio.sleep(0.01)
    stall.release()
    assert (await waiter).tolist() == [2] * 4


def test_cancel_and_a_cancelling_close_end_it_for_good(one_worker, stall, counted):
    source, variable = stall(), ae.Variable(np.zeros(4))
    with cancelled():
        first, second = counted(source), counted(source)
        dependent = first + 1
        variable.assign_add(source)
    assert first.cancel()
    stall.release()
    one_worker.close(cancel=True)
    for handle in (first, dependent, second):
        with pytest.raises(ae.NodeCancelledError):
            handle.resolve()
    assert variable._state.data.tolist() == [0] * 4 and not counted.runs


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_it_still_resolves_after_a_normal_close(use_executor, stall, device):
    executor = use_executor([Cpu(1), Emulated()])
    source = stall()
    with cancelled(), ae.device(device):
        result = source * 3
    stall.release()
    executor.close()
    assert result.tolist() == [3] * 4


@needs_prompt_frees
def test_it_goes_with_its_last_handle_while_the_executor_is_idle(stall, counted, no_gc):
    array = np.ones(4)
    alive, source = weakref.ref(array), stall()
    with cancelled():
        result = counted(source + ae.asarray(array, copy=False))
    stall.release()
    ae.sync.drain()
    del array
    assert alive() is not None
    del result
    wait_until(lambda: alive() is None)
    assert not counted.runs


@needs_prompt_frees
def test_it_keeps_its_errstate_and_lets_go_of_the_rest_of_its_context(stall, no_gc):
    body, source = contextvars.ContextVar("body"), stall()

    def handler():
        body.set(np.ones(1))
        with cancelled(), np.errstate(divide="raise"):
            result = source / 0
        return result, weakref.ref(body.get())

    result, alive = contextvars.copy_context().run(handler)
    assert alive() is None
    stall.release()
    with pytest.raises(FloatingPointError):
        result.resolve()


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("is_waiting", [False, True])
def test_a_later_write_to_its_input_does_not_change_it(stall, size, is_waiting):
    shared, outside = ae.asarray(np.arange(size) * -1.0), contextvars.copy_context()
    stall()
    with cancelled():
        result = (
            np.sort(shared)
            if size > 4
            else shared[::-1] * ae.op(lambda x: x.copy(), infer=lambda x: x, pure=True)(np.ones(4))
        )
        if is_waiting:
            outside.run(shared.fill, 7)
    shared += 1
    stall.release()
    assert shared.resolve(30)[1] == (8 if is_waiting else 0) and is_set_aside(result)
    assert_same_bits(result, np.sort(np.arange(size) * -1.0))


def test_an_inputs_failure_reaches_it(stall):
    failing = ae.op(lambda x: 1 / 0, infer=lambda x: x)(stall())
    with cancelled():
        result = failing + 1
    stall.release()
    ae.sync.drain()
    assert set_aside() == 0
    with pytest.raises(ZeroDivisionError):
        result.resolve()


async def test_a_pure_kernel_that_waits_is_not_stopped_by_the_call_that_made_it(stall):
    source, made, results = stall(), threading.Event(), []
    nested = ae.op(lambda x: (ae.submit(np.copy, x) + 1).resolve(), pure=True)

    def handler():
        results.append(nested(source))
        made.set()
        results[0].resolve()

    call = asyncio.create_task(ae.to_thread(handler))
    await asyncio.to_thread(made.wait, 30)
    call.cancel()
    await asyncio.wait([call])
    stall.release()
    assert (await results[0]).tolist() == [2] * 4


@needs_block_loop
@pytest.mark.parametrize("ending", ["resume", "drop", "close"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_fused_run_that_is_under_way_pauses(one_worker, make_stall, in_place, ending):
    def update(x):
        y = x
        for _ in range(20):
            y = np.tanh(y + 1)
        if in_place:
            x += y
        return x if in_place else y

    runtime, source = one_worker._runtime, np.linspace(0, 1, 2_000_000)
    for _ in range(20):  # until the cancellation has come in the middle of the run
        stall = make_stall()
        stall()
        with cancelled():
            result = update(ae.asarray(source))
            stall.release()
            wait_until(lambda: runtime.host.pool.runs or not runtime.scheduler.pending)
        wait_until(lambda: not runtime.host.pool.runs)
        if is_set_aside(result):
            break
    assert runtime.scheduler.aside.run_bytes() == source.nbytes
    check_invariants(one_worker)
    if ending == "drop":
        del result
        wait_until(lambda: not set_aside() and not runtime.host.pool.paused)
        assert runtime.scheduler.aside.bytes == 0
        return
    if ending == "close":
        one_worker.close()
    assert_same_bits(result, update(source))


# Writes


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_pending_writes_run_in_order_when_the_array_is_next_needed(use_executor, stall, counted, size, device):
    def update(a, step):
        a += step
        a[1:] *= a[:-1] + 1
        a[::2] = a[::2] - step[::2]

    use_executor([Cpu(1), Emulated()])
    expected = np.arange(size) % 3.0
    shared, source = ae.asarray(expected).to_device(device), stall(np.ones(size))
    part = shared[1:]
    with cancelled():
        update(shared, counted(source))
    stall.release()
    ae.sync.drain()
    assert not counted.runs
    shared -= 1
    update(expected, np.full(size, 2.0))
    assert_same_bits(part, expected[1:] - 1)


def test_pending_assignments_run_in_order_when_the_variable_is_next_needed(stall, counted):
    variable, source = ae.Variable(np.zeros(4)), stall()
    with cancelled():
        variable.assign_add(counted(source))
        variable.assign_at(0, 7)
        variable.assign_add_at([1, 1], 1)
        variable.assign_sub(1)
    stall.release()
    ae.sync.drain()
    assert not counted.runs
    assert variable.read().tolist() == [6, 3, 1, 1]


def test_draws_keep_their_order(stall):
    ours, numpys, source = xnp.random.default_rng(0), np.random.default_rng(0), stall()
    with cancelled():
        first = ours.normal(source)
    stall.release()
    expected = numpys.normal(np.ones(4))
    assert ours.random() == numpys.random()
    assert_same_bits(first, expected)


@needs_prompt_frees
@pytest.mark.parametrize("make", [ae.asarray, ae.Variable])
def test_pending_writes_go_when_their_target_is_freed(stall, counted, make):
    target, source = make(np.zeros(4)), stall()
    with cancelled():
        target.assign_add(counted(source)) if make is ae.Variable else np.add(target, counted(source), out=target)
    stall.release()
    del target
    assert set_aside() == 0 and not counted.runs


REPLACEMENTS = {
    "a number": lambda target, size: target.__setitem__(..., 3),
    "an array": lambda target, size: target.__setitem__(slice(None), np.full(size, 3.0)),
    "a pending array": lambda target, size: target.__setitem__(
        ..., ae.op(lambda x: x + 3, infer=lambda x: x)(np.zeros(size))
    ),
    "fill": lambda target, size: target.fill(3),
    "copyto": lambda target, size: np.copyto(target, 3),
    "out": lambda target, size: np.add(np.ones(size), 2, out=target),
}


@needs_prompt_frees
@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("replace", REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_pending_writes_go_unrun_when_all_of_the_array_is_assigned(stall, counted, size, replace):
    shared, source = ae.asarray(np.zeros(size)), stall(np.ones(size))
    part = shared[1:]
    with cancelled():
        shared += counted(source)
        shared[1] = 5
    stall.release()
    replace(shared, size)
    assert_same_bits(part, np.full(size - 1, 3.0))
    assert set_aside() == 0 and not counted.runs


@needs_prompt_frees
@pytest.mark.parametrize("new", [3, np.full(4, 3.0)], ids=["number", "array"])
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_pending_assignments_go_unrun_only_if_the_next_whole_one_is_made(stall, counted, new, is_cancelled):
    variable, source = ae.Variable(np.zeros(4)), stall()
    with cancelled():
        variable.assign_add(counted(source))
        variable.assign_at(0, 7)
    assignment = variable.assign(new)
    assert not is_cancelled or assignment.cancel()
    stall.release()
    assert variable.read().tolist() == ([7, 2, 2, 2] if is_cancelled else [3] * 4)
    assert (set_aside(), len(counted.runs)) == (0, is_cancelled)


CANCELLED_SOURCES = {
    "submit": lambda x: ae.submit(np.copy, x),
    "impure": ae.op(lambda x: x.copy(), infer=lambda x: x),
    "traced": ae.function(lambda x: x * 1),
    "derived": lambda x: ae.submit(np.copy, x)[::-1] * 1,
}


@pytest.mark.parametrize("make_source", CANCELLED_SOURCES.values(), ids=CANCELLED_SOURCES)
def test_a_write_that_needs_a_cancelled_node_is_skipped_and_logged(stall, caplog, make_source):
    shared, variable, ones = ae.asarray(np.zeros(4)), ae.Variable(np.zeros(4)), stall()
    with cancelled():
        source = make_source(ones)
        for _ in range(3):
            shared += ones
            shared += source
            variable.assign_add(ones)
            assignment = variable.assign_add(source)
    shared[:] = source
    stall.release()
    assert shared.tolist() == variable.read().tolist() == [3] * 4
    for handle in (source, assignment):
        with pytest.raises(ae.NodeCancelledError):
            handle.resolve()
    wait_until(lambda: len(caplog.records) >= 3)
    assert ["was skipped" in message and __file__ in message for message in caplog.messages] == [True] * 3


@pytest.mark.parametrize("make_source", CANCELLED_SOURCES.values(), ids=CANCELLED_SOURCES)
def test_what_was_to_read_a_skipped_write_ends_with_it(stall, make_source):
    weights, variable, ones = ae.asarray(np.full(4, 5.0)), ae.Variable(np.full(4, 5.0)), stall()
    with cancelled():
        scratch = ae.asarray(np.zeros(4))
        scratch[:] = make_source(ones)
        weights[1:] = scratch[1:]
        scratch += 1
        weights[:] = scratch * 2
        variable.assign(scratch)
        derived = scratch + 1
        scratch[:] = ones
        unaffected = scratch + 1
    stall.release()
    assert weights.tolist() == variable.read().tolist() == [5] * 4 and unaffected.tolist() == [2] * 4
    with pytest.raises(ae.NodeCancelledError):
        derived.resolve()


def test_a_write_to_a_cancelled_result_is_cancelled(stall, caplog):
    source = stall()
    with cancelled():
        result = ae.op(lambda x: x.copy(), infer=lambda x: x)(source)
        result += 1
    with pytest.raises(ae.NodeCancelledError):
        result.resolve()
    assert not caplog.records


def test_a_skipped_assignment_to_all_of_a_failed_array_leaves_it_failed(stall):
    source, copy = stall(), ae.op(lambda x: x.copy(), infer=lambda x: x)
    array = copy(source)
    assert array.cancel()
    with cancelled():
        array[...] = copy(source)
    stall.release()
    with pytest.raises(ae.NodeCancelledError):
        array.resolve()
    array[...] = 3
    assert array.tolist() == [3] * 4


# The budget


async def test_admission_and_drain_do_not_count_it(use_executor, stall, counted):
    executor = use_executor([Cpu(1)], max_pending_nodes=50, max_pending_bytes=10_000)
    result = stall()
    with cancelled():
        result = result + np.ones((250, 4))
        for _ in range(40):
            result = counted(result)
    stall.release()
    await ae.drain()
    async with ae.request(max_wait=0):
        stats = executor.stats()
    assert (stats.pending_nodes, stats.pending_bytes, set_aside(), counted.runs) == (0, 0, 41, [])


@pytest.mark.parametrize("limit", [{"max_pending_nodes": 4}, {"max_pending_bytes": 35_000}], ids=["nodes", "bytes"])
def test_past_its_budget_the_oldest_is_computed_last_of_all(use_executor, stall, limit):
    order = []
    note = ae.op(lambda x, label: order.append(int(label)) or x, pure=True)
    use_executor([Cpu(1)], **limit)
    stall()
    results = []
    for number in range(5):
        with cancelled(priority=5):
            results.append(note(np.ones(1000), number))
    assert [is_set_aside(result) for result in results] == [False, True, True, True, True]
    with ae.group(-5):
        results.append(note(1.0, 9))
    stall.release()
    ae.sync.drain()
    assert order == [9, 0]


def test_a_wait_raises_the_priority_of_what_is_computed_past_the_budget(use_executor, stall):
    order = []
    note = ae.op(lambda x, label: order.append(int(label)) or x, pure=True)
    use_executor([Cpu(1)], max_pending_bytes=10_000)
    stall()
    results = []
    for number in range(2):
        with cancelled():
            results.append(note(np.ones(1000), number))
    with ae.group(-5):
        results.append(note(1.0, 9))
    future = results[0].future()
    check_invariants(ae.current_executor())
    stall.release()
    future.result(30)
    assert order[0] == 0


# In a service


def test_a_shared_array_is_whole_after_a_request_that_wrote_to_it_timed_out():
    shared, turns = ae.asarray(np.zeros(LARGE)), []

    def relax():
        for _ in range(100_000):
            shared[:] = np.sqrt(shared + 1) + shared
            turns.append(1)

    async def main():
        with pytest.raises(TimeoutError):
            async with ae.request(timeout=0.05):
                await ae.to_thread(relax)
        await ae.drain()

    asyncio.run(main())
    expected = functools.reduce(lambda x, _: np.sqrt(x + 1) + x, turns, 0.0)
    assert (shared.resolve() == expected).all()


def test_a_cached_array_survives_an_error_in_the_call_that_first_asked_for_it():
    @functools.cache
    def table():
        return xnp.sort(xnp.arange(2_000_000.0)[::-1]).cumsum()

    def handler(index):
        values = table()
        if index < 0:
            raise ValueError("negative index")
        return values[index]

    with pytest.raises(ValueError):
        asyncio.run(ae.to_thread(handler, -1))
    assert asyncio.run(ae.to_thread(handler, 3)) == 6


async def test_a_timeout_does_not_poison_a_cache_for_later_requests(stall):
    source = stall()

    @functools.cache
    def table():
        return np.cumsum(np.sort(source))

    def lookup():
        return float(table()[3])

    with pytest.raises(TimeoutError):
        async with ae.request(timeout=0.05):
            await ae.to_thread(lookup)
    stall.release()
    async with ae.request(timeout=30):
        assert await ae.to_thread(lookup) == 4
