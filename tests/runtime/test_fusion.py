import threading
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._runtime import pool as lane
from asyncexec._runtime.fusion import contention as convoy
from asyncexec._runtime.fusion.blocks import Blocks
from asyncexec._runtime.fusion.run import FusedRun
from asyncexec._runtime.fusion.scratch import scratch
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_prompt_frees

RANDOM = np.random.default_rng(0)


@pytest.fixture
def runs(monkeypatch):
    """The op names of each fused run."""
    seen, lead = [], FusedRun.lead

    def recording(self, on):
        seen.append([node.plan.op.name for node in self.nodes])
        return lead(self, on)

    monkeypatch.setattr(FusedRun, "lead", recording)
    return seen


@pytest.fixture
def all_pending(use_executor, make_stall):
    """Calls a function on handles while both workers are stalled, so that all of it can fuse."""
    use_executor([Cpu(2)])

    def call(function, *arrays):
        stalls = [make_stall(), make_stall()]
        for stall in stalls:
            stall()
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
def test_a_formula_makes_one_pass_with_numpys_bits(all_pending, runs, function, shapes, dtype):
    arrays = [RANDOM.normal(size=shape).astype(dtype) for shape in shapes]
    assert_same_bits(all_pending(function, *arrays), function(*arrays))
    assert len(runs) == 1


def test_a_reduction_that_drops_its_axis_broadcasts_as_in_numpy(all_pending):
    x = RANDOM.normal(size=(400, 400))
    assert_same_bits(all_pending(lambda x: x - (x * 2).sum(axis=-1), x), x - (x * 2).sum(axis=-1))


@needs_prompt_frees
def test_only_reachable_results_take_memory(all_pending, monkeypatch):
    FakeClocks(monkeypatch, 0.0001, 0.0001)  # a loaded machine could make the blocks grow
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


def test_fusion_can_be_turned_off(use_executor, runs):
    use_executor(fuse=False)
    assert (ae.asarray(np.ones(10**6)) * 2 + 1).resolve()[0] == 3
    assert not runs


def test_one_large_ufunc_is_split_over_the_workers(executor, monkeypatch):
    both, cut, arrived = threading.Barrier(2, timeout=30), Blocks.cut, set()

    def meeting(self, array, block):
        if threading.current_thread() not in arrived:
            arrived.add(threading.current_thread())
            both.wait()
        return cut(self, array, block)

    monkeypatch.setattr(Blocks, "cut", meeting)
    x = RANDOM.normal(size=10**6)
    assert_same_bits(np.exp(ae.asarray(x)), np.exp(x))
    assert len(arrived) == 2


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


class FakeClocks:
    def __init__(self, monkeypatch, wall_step, cpu_step):
        self.wall = self.cpu = 0.0
        self.steps = wall_step, cpu_step
        monkeypatch.setattr(convoy, "perf_counter", self.tick)
        monkeypatch.setattr(convoy, "thread_time", lambda: self.cpu)

    def tick(self):
        self.wall += self.steps[0]
        self.cpu += self.steps[1]
        return self.wall


@pytest.mark.parametrize(
    ("wall_step", "cpu_step", "grows"), [(0.0051, 0.0001, True), (0.0001, 0.0001, False), (0.02, 0.02, False)]
)
@pytest.mark.parametrize(("function", "shape"), [(gelu_and_more, (2**21,)), (norm_then_softmax, (2, 1024, 1024))])
def test_blocks_grow_only_beside_a_busy_python_thread(
    all_pending, monkeypatch, wall_step, cpu_step, grows, function, shape
):
    FakeClocks(monkeypatch, wall_step, cpu_step)
    taken, take = [], Blocks.take
    monkeypatch.setattr(Blocks, "take", lambda self: taken.append(take(self)) or taken[-1])
    a, b = RANDOM.normal(size=(2, *shape)).astype(np.float32)
    assert_same_bits(all_pending(function, a, b), function(a, b))
    first, *later = (stop - start for start, stop in filter(None, taken))
    assert (max(later) > 2 * first) is grows


def test_quick_steps_among_slow_ones_do_not_hide_a_busy_thread(monkeypatch):
    clocks, verdicts = FakeClocks(monkeypatch, 0, 0), []
    watch = convoy.GilContention()
    for wall_step in [0.0051, 0.0001] * 3:
        clocks.steps = wall_step, 0.0001
        verdicts.append(watch.is_contended())
    assert verdicts.index(True) == 4


@pytest.mark.parametrize(
    ("may_repeat", "expected"), [(True, [(0, 50), (50, 100)]), (False, [(0, 10), (20, 60), (60, 100)])]
)
def test_grown_blocks_cover_all_that_was_handed_back(may_repeat, expected):
    blocks = Blocks((100,), 10, whole_rows=False)
    first, _finished, third = blocks.take(), blocks.take(), blocks.take()
    blocks.pause(third)
    assert blocks.take() is None
    blocks.pause(first)
    blocks.grow(2, may_repeat)
    assert list(iter(blocks.take, None)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_growing_at_any_step_changes_no_bit_of_a_run_that_reuses_its_input(all_pending, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(convoy.GilContention, "is_contended", lambda _: rng.random() < 0.1)
    array = RANDOM.normal(size=2**21)

    def function(x):
        return np.sort(x) * 3 + 1

    assert_same_bits(all_pending(function, array), function(array))


def test_a_worker_waits_a_moment_for_the_rest_of_a_formula(use_executor, runs, monkeypatch):
    use_executor([Cpu(1)])
    lingering, enqueued = threading.Event(), threading.Event()
    monkeypatch.setattr(lane, "sleep", lambda _: lingering.set() or enqueued.wait(30))
    array = np.ones(2**20)
    y = ae.asarray(array) * 2
    assert lingering.wait(30)
    y = np.exp(y) + 1
    enqueued.set()
    assert_same_bits(y, np.exp(array * 2) + 1)
    assert runs == [["multiply", "exp", "add"]]


def test_a_result_that_nobody_waits_for_is_still_computed(executor):
    y = ae.asarray(np.ones(2**20)) * 2
    ae.sync.drain(timeout=30)
    assert y.done()


@needs_prompt_frees
def test_scratch_is_kept_for_the_next_run_and_given_back_when_idle(use_executor, monkeypatch):
    use_executor([Cpu(1)])
    x = ae.asarray(np.ones(10**6))
    freed, seen = threading.Event(), []

    def scratch_after_a_run():
        start = threading.Event()
        ae.submit(start.wait)
        y = np.exp(x * 2) + x
        looked = ae.submit(lambda _: seen.append(weakref.ref(scratch.memory)) or 0, y)
        start.set()
        looked.resolve()
        return seen[-1]

    monkeypatch.setattr(lane, "IDLE_SECONDS", 60)
    first = scratch_after_a_run()
    assert scratch_after_a_run()() is first() is not None
    weakref.finalize(first(), freed.set)
    monkeypatch.setattr(lane, "IDLE_SECONDS", 0.001)
    ae.submit(lambda: 0).resolve()
    assert freed.wait(30)
