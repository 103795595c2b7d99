import threading
import time
import tracemalloc
import warnings

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits, fused_runs
from tests.support.marks import FREE_THREADED, needs_block_loop, needs_prompt_frees
from tests.support.stall import PATIENCE

pytestmark = needs_block_loop
RANDOM = np.random.default_rng(0)


@pytest.fixture
def all_pending(use_executor, make_stall):
    """Calls a function on handles while both workers are stalled, so that all of it can fuse."""
    use_executor([Cpu(2)])

    def call(function, *arrays):
        stalls = [make_stall(), make_stall()]
        for stall in stalls:
            stall()
        with ae.no_blocking():  # or the caller would run the smaller ops itself
            result = function(*(ae.asarray(array, copy=False) for array in arrays))
        for stall in stalls:
            stall.release()
        return result

    return call


def gelu_and_more(a, b):
    return 0.5 * a * (1 + np.tanh(0.8 * (a + 0.04 * a**3))) * b + (a - b) * (a + b) / 3 - b


def norm_then_softmax(x, gain):
    y = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gain
    e = np.exp(y - y.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def masked(x, bias):
    return (np.where(x + bias > 0, x, 0.1 * x).astype(np.float64) * (x < 1)).sum(axis=-1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (gelu_and_more, [(300_001,), (300_001,)]),
        (gelu_and_more, [(3, 200_000), (3, 1)]),
        (gelu_and_more, [(7, 5, 9000), (7, 5, 9000)]),
        (norm_then_softmax, [(513, 1000), (1000,)]),
        (norm_then_softmax, [(100_003, 3), (3,)]),
        (norm_then_softmax, [(5, 40_000), (5, 1)]),
        (norm_then_softmax, [(4, 12, 64, 65), (4, 1, 1, 65)]),
        (masked, [(600, 600), (600,)]),
    ],
)
def test_a_formula_makes_one_pass_with_numpys_bits(all_pending, function, shapes, dtype):
    arrays = [RANDOM.normal(size=shape).astype(dtype) for shape in shapes]
    with ae.profile() as profile:
        assert_same_bits(all_pending(function, *arrays), function(*arrays))
    assert len(fused_runs(profile)) == 1


def stencil(a, b):
    b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


def stencil_on_itself(a, b):
    a[1:-1] = 0.5 * (a[:-2] + a[2:])


def update_in_place(a, b):
    a[1:] -= 0.5 * (b[1:] - b[:-1])


def update_whole(a, b):
    a += np.clip(b * 2, -1, 1)


def strided_target(a, b):
    a[::2, ::2] = np.where(b[::2, 1::2] > 0, b[1::2, ::2], 0).astype(np.float32)


def transposed(a, b):
    a[...] = a.T * 2 + b[0]


def column_major(a, b):
    a.T[1:] = np.exp(b.T[1:]) + 1


@pytest.mark.parametrize(
    "statement", [stencil, stencil_on_itself, update_in_place, update_whole, strided_target, transposed, column_major]
)
def test_a_statement_is_fused_with_its_write(all_pending, statement):
    arrays = list(RANDOM.normal(size=(2, 800, 800)))
    with ae.profile() as profile:
        handles = [ae.asarray(array) for array in arrays]
        all_pending(lambda: statement(*handles))
        statement(*arrays)
        for handle, array in zip(handles, arrays, strict=True):
            assert_same_bits(handle, array)
    if not FREE_THREADED:  # which learns too late that an intermediate is dead
        (run,) = fused_runs(profile)
        assert run[-1] in ("setitem", "subtract", "add")
        assert len(run) > 1


def test_a_time_loop_gives_numpys_bits(any_mode):
    arrays = list(RANDOM.normal(size=(2, 400, 400)))
    handles = [ae.asarray(array) for array in arrays]
    for a, b in (arrays, handles):
        for _ in range(40):
            stencil(a, b)
            b[0] = b[1]
            update_in_place(a, b)
            stencil_on_itself(a, b)
    for handle, array in zip(handles, arrays, strict=True):
        assert_same_bits(handle, array)


def test_a_result_is_laid_out_as_numpy_lays_it_out(all_pending):
    x = np.asfortranarray(RANDOM.normal(size=(500, 600)))
    result = all_pending(lambda x: np.exp(x * 2), x)
    assert result.resolve().strides == np.exp(x * 2).strides
    assert_same_bits(result.sum(axis=0), np.exp(x * 2).sum(axis=0))


def test_a_reduction_that_drops_its_axis_broadcasts_as_in_numpy(all_pending):
    x = RANDOM.normal(size=(400, 400))
    assert_same_bits(all_pending(lambda x: x - (x * 2).sum(axis=-1), x), x - (x * 2).sum(axis=-1))


@needs_prompt_frees
def test_only_reachable_results_take_memory(all_pending):
    a, b = RANDOM.normal(size=(2, 4_000_000)).astype(np.float32)
    tracemalloc.start()
    try:
        all_pending(gelu_and_more, a, b).resolve()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert a.nbytes <= peak < 2 * a.nbytes


def test_intermediates_that_are_still_held_are_right(all_pending):
    def steps(x):
        y = x * 2
        return y, y + 1, np.sort(y + 2)

    x = RANDOM.normal(size=200_000)
    for actual, expected in zip(all_pending(steps, x), steps(x), strict=True):
        assert_same_bits(actual, expected)


def test_fusion_can_be_turned_off(use_executor):
    use_executor(fuse=False)
    with ae.profile() as profile:
        assert (ae.asarray(np.ones(10**6)) * 2 + 1).resolve()[0] == 3
    assert not fused_runs(profile)


def test_one_large_ufunc_is_shared_among_the_workers(executor):
    x = RANDOM.normal(size=4 * 10**6)
    handle, expected = ae.asarray(x), np.sin(x)
    for _ in range(50):  # the second worker may come too late
        with ae.profile() as profile:
            assert_same_bits(np.sin(handle), expected)
            ae.submit(int).resolve()
        if any(span.is_assist for row in profile._recording.rows() for span in row.spans):
            return
    pytest.fail("no worker assisted")


def test_a_warning_comes_once_and_only_from_its_own_node(all_pending):
    def steps(x):
        with np.errstate(divide="ignore"):
            y = 1 / x
        return np.log(x) + y

    with warnings.catch_warnings(record=True, action="always") as caught:
        all_pending(steps, np.zeros(10**6)).resolve()
    assert [str(warning.message) for warning in caught] == [
        "divide by zero encountered in log",
        "invalid value encountered in add",
    ]


def test_an_overflow_in_the_cast_of_an_update_is_the_ufuncs(all_pending):
    target = ae.asarray(np.ones(10**6, np.float32))
    with pytest.warns(RuntimeWarning) as caught:
        all_pending(lambda x: target.__isub__(x * 2), np.full(10**6, 1e300)).resolve()
    assert [str(warning.message) for warning in caught] == ["overflow encountered in subtract"]


def test_an_error_fails_only_its_dependents(all_pending):
    def steps(x):
        y = x * 1
        return np.log(y) + 1, y + 1

    with warnings.catch_warnings(action="error"):
        bad, good = all_pending(steps, np.zeros(10**6))
        with pytest.raises(RuntimeWarning, match="divide by zero") as caught:
            bad.resolve()
        assert (good.resolve() == 1).all()
    assert "in log" in caught.value.__notes__[0]


def test_a_data_error_in_a_block_fails_only_its_dependents(all_pending):
    def steps(x, exponent):
        y = x.copy() + 1  # a buffer that could be reused
        return y * 2, y**exponent

    good, bad = all_pending(steps, np.ones(10**6, int), np.array(-1))
    with pytest.raises(ValueError, match="negative integer powers") as caught:
        bad.resolve()
    assert "in power" in caught.value.__notes__[0]
    assert (good.resolve() == 4).all()


def test_a_run_may_reuse_an_input_that_nobody_holds(all_pending):
    array = RANDOM.normal(size=2**21)

    def function(x):
        return np.sort(x) * 3 + 1

    assert_same_bits(all_pending(function, array), function(array))


def endless_formula():
    """One run of minutes, on little memory if its intermediates are freed in time. It has started on return."""
    rows = np.broadcast_to(ae.asarray(np.linspace(0, 1, 1000)), (4 * 10**6, 1000))
    started = threading.Event()
    ae.submit(started.wait, PATIENCE)
    result = np.sin(np.sin(np.sin(rows))).sum(axis=-1)
    started.set()
    runtime = result._type().runtime
    while not runtime.call(lambda: runtime.host.pool.runs.copy()):
        assert not result.done()
    return result


@needs_prompt_frees
def test_cancelling_stops_a_run_that_has_started(use_executor):
    executor = use_executor([Cpu(1)], max_pending_bytes=2**50)
    result = endless_formula()
    assert result.cancel()
    assert ae.submit(lambda: 7).resolve(PATIENCE) == 7
    assert executor.stats().pending_nodes == 0


@needs_prompt_frees
def test_a_run_gives_way_to_a_more_urgent_request(use_executor):
    use_executor([Cpu(1)], max_pending_bytes=2**50)
    result = endless_formula()
    with ae.group(priority=1):
        assert ae.submit(lambda: 7).resolve(PATIENCE) == 7
    assert not result.done()
    assert result.cancel()


@needs_prompt_frees
def test_a_run_can_give_way_again_after_its_worker_was_slow_to_let_go(use_executor, make_stall, monkeypatch):
    runtime = use_executor([Cpu(2)], max_pending_bytes=2**50)._runtime
    pool, stall, late, may_go_on = runtime.host.pool, make_stall(), threading.Event(), threading.Event()
    stalled = stall()
    result = endless_formula()

    def slow_clock():
        """A worker reads it between leaving a run and reporting on it."""
        if not late.is_set() and threading.current_thread().name.startswith("asyncexec CPU:0"):
            late.set()
            may_go_on.wait(PATIENCE)
        return time.perf_counter()

    [run] = runtime.call(pool.runs.copy)
    monkeypatch.setattr("asyncexec._runtime.pool.perf_counter", slow_clock)
    while not late.wait(0.01):
        run.pause()
    stall.release()
    stalled.resolve(PATIENCE)  # the other worker has now taken whatever was there to take
    may_go_on.set()
    while not runtime.call(lambda: pool.assistants or pool.idle):
        pass
    assert runtime.call(lambda: pool.runs + pool.paused) == [run]
    with ae.group(priority=1):
        make_stall()()
        assert ae.submit(lambda: 7).resolve(PATIENCE) == 7
    assert result.cancel()


def test_a_run_that_gave_way_goes_on_to_numpys_bits(use_executor):
    use_executor([Cpu(1)])
    array = RANDOM.normal(size=2**22)
    result = np.sin(np.sin(ae.asarray(array)) + 1)
    with ae.group(priority=1):
        while not result.done():
            ae.submit(int).resolve()
    assert_same_bits(result, np.sin(np.sin(array) + 1))


def test_a_result_that_nobody_waits_for_is_still_computed(executor):
    y = ae.asarray(np.ones(2**20)) * 2
    ae.sync.drain(timeout=30)
    assert y.done()


@needs_prompt_frees
def test_large_buffers_are_reused_and_given_back_when_idle(use_executor):
    buffers = use_executor([Cpu(1)])._runtime.buffers
    x = ae.asarray(np.ones(10**6))
    addresses = set()
    for _ in range(10):
        addresses.add(np.exp(x * 2).resolve().ctypes.data)
        ae.sync.drain()
    assert len(addresses) <= 2
    pause = threading.Event()
    for _ in range(100 * PATIENCE):
        if not buffers.nbytes:
            return
        pause.wait(0.01)
    pytest.fail("the idle executor kept its buffers")
