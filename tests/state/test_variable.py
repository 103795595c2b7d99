import copy
import logging
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits, check_invariants
from tests.support.placement import short


@pytest.fixture(params=["CPU:0", "CPU:1", "GPU:0"])
def device(request, use_executor):
    use_executor([Cpu(2), Cpu(1), Emulated()])
    return request.param


def test_reads_and_assignments_take_effect_in_call_order(device, stall):
    v = ae.Variable(np.zeros(4), device=device)
    with ae.no_blocking():
        seen = [v.read(), v.assign(stall()), v + 1, v.assign_add(10), v.assign_sub(v * 2), v.assign(5), v.read()]
        assert (v.shape, v.dtype, short(v.device), len(v)) == ((4,), np.float64, device, 4)
        assert repr(v) == f"<Variable float64[4] on {device}>"
    stall.release()
    assert [handle.resolve()[0] for handle in seen] == [0, 1, 2, 11, -11, 5, 5]
    assert {short(handle.device) for handle in seen} == {device}


def test_it_is_placed_as_an_op_would_be_and_then_pinned(use_executor):
    use_executor([Cpu(1), Cpu(1), Emulated()], policy="explicit")
    with ae.device("CPU:1"):
        made = [ae.Variable([1]), ae.Variable([1], device="CPU:0")]
    made += ae.Variable([1]), ae.Variable(ae.asarray([1], device="CPU:1")), ae.Variable(["text"])
    assert [short(v.device) for v in made] == ["CPU:1", "CPU:0", "GPU:0", "CPU:1", "CPU:0"]
    assert [short((v + v).device) for v in made] == [short(v.device) for v in made]


def test_the_policy_judges_an_assigned_array(use_executor):
    use_executor([Emulated()], policy="explicit")
    v = ae.Variable([1.0])
    with pytest.raises(ae.PlacementError, match="assign runs on GPU:0"):
        v.assign(np.zeros(1))
    assert v.assign_add(2).tolist() == [3]


@pytest.mark.parametrize("dtype", ["f4", "f2", ">f8", "c8", "u1", "i4"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (300, 3)])
def test_assignments_have_numpys_bits(any_mode, dtype, shape):
    rng = np.random.default_rng(0)
    expected = rng.uniform(0, 50, shape).astype(dtype)
    v = ae.Variable(expected)
    wide = np.dtype(dtype).kind + "8"
    for operand in (3, np.uint8(2), rng.uniform(0, 9, shape[1:]).astype(wide), rng.uniform(0, 9, shape).astype(dtype)):
        expected += operand
        assert_same_bits(v.assign_add(operand), expected)
        np.copyto(expected, operand)
        assert_same_bits(v.assign(operand), expected)
        expected -= operand * np.uint8(3)
        v.assign_sub(operand * np.uint8(3))
        assert_same_bits(v.read(), expected)


@pytest.mark.parametrize("method", ["assign", "assign_add", "assign_sub"])
@pytest.mark.parametrize(
    ("operand", "error"),
    [
        (np.ones(3, "u1"), ValueError),
        (np.ones((1, 2), "u1"), ValueError),
        (0.5, TypeError),
        (np.ones(2), TypeError),
        ("text", TypeError),
        (None, TypeError),
        (300, OverflowError),
        (-1, OverflowError),
    ],
    ids=repr,
)
def test_what_does_not_fit_is_refused_at_the_call(executor, method, operand, error):
    v = ae.Variable(np.ones(2, "u1"))
    with pytest.raises(error):
        getattr(v, method)(operand)
    assert v.read().tolist() == [1, 1]


def test_text_is_never_cut_short(executor):
    v = ae.Variable(["abc"])
    assert v.assign("de").tolist() == ["de"]
    for too_long in (lambda: v.assign(["wxyz"]), lambda: v.assign("wxyz"), lambda: v.assign_add("fg")):
        with pytest.raises(TypeError):
            too_long()
    unbounded = ae.Variable(np.array("a", "T"))
    assert unbounded.assign_add("bcd").tolist() == "abcd"


@pytest.mark.parametrize(
    ("compute", "error"),
    [(lambda: 1 // 0, ZeroDivisionError), (lambda: np.ones((1, 2)), ValueError), (lambda: 1j, TypeError)],
    ids=["input", "shape", "dtype"],
)
@pytest.mark.parametrize("method", ["assign", "assign_add"])
def test_a_failed_assignment_leaves_the_value(device, method, compute, error):
    v = ae.Variable([1.0, 2.0], device=device)
    failed = getattr(v, method)(ae.submit(compute))
    assert v.assign_add(1).tolist() == [2, 3]
    with pytest.raises(error):
        failed.resolve()


def test_a_floating_point_error_leaves_the_value(use_executor):
    for execution in ("auto", "queued", "blocking"):
        use_executor(execution=execution)
        v = ae.Variable([1.0, 1e308])
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            v.assign_add(1e308).resolve()
        assert v.read().tolist() == [1, 1e308]


def test_running_out_of_memory_leaves_the_value(use_executor):
    use_executor([Emulated(memory_bytes=1500)])
    v = ae.Variable(np.ones(128))
    with pytest.raises(MemoryError):
        v.assign_add(1).resolve()
    assert v.read().tolist() == [1] * 128


def test_a_cancelled_assignment_leaves_the_value_and_one_in_a_cancelled_group_still_counts(device, stall):
    v, pending = ae.Variable(np.zeros(4), device=device), stall()
    cancelled = v.assign_add(pending)
    v.assign_add(pending * 10)
    assert v.read().cancel() and cancelled.cancel()
    with pytest.raises(KeyError), ae.group():
        in_group = v.assign_add(100)
        raise KeyError
    last = v.assign_add(1000)
    stall.release()
    assert last.tolist() == v.read().tolist() == [1110] * 4
    assert in_group.tolist() == [110] * 4
    check_invariants(ae.current_executor())


def test_it_outlives_the_request_that_made_it(device, stall):
    pending = stall()
    with pytest.raises(KeyError), ae.group():
        v = ae.Variable(pending + 1, device=device)
        raise KeyError
    stall.release()
    assert v.read().tolist() == [2] * 4


def test_an_assignment_is_never_dropped_and_its_failure_is_logged(executor, stall, caplog, no_gc):
    v = ae.Variable(np.zeros(4))
    v.assign_add(stall())
    v.assign(ae.submit(np.ones, 5))
    stall.release()
    assert v.read().tolist() == [1] * 4
    executor.close()
    assert [r.exc_info[0] for r in caplog.records if r.levelno == logging.ERROR] == [ValueError]


def test_a_failed_initial_value_is_reported_by_every_read(executor):
    v = ae.Variable(ae.asarray([1.0])[ae.asarray([5])])
    with pytest.raises(IndexError):
        v.read().resolve()
    v.assign_add(1)
    with pytest.raises(ae.Error, match="initial value failed"):
        v.read().resolve()


@pytest.mark.parametrize("execution", ["auto", "queued", "blocking"])
def test_assignments_are_atomic_across_threads(use_executor, execution):
    use_executor(execution=execution, max_pending_nodes=20)
    v, start = ae.Variable(0), threading.Barrier(4)

    def count(_):
        start.wait(30)
        return [v.assign_add(1) for _ in range(150)]

    with ThreadPoolExecutor(4) as pool:
        seen = [int(handle) for handles in pool.map(count, range(4)) for handle in handles]
    assert sorted(seen) == list(range(1, 601))


@pytest.mark.parametrize("size", [3, 300_000])
def test_nothing_else_changes_it_and_it_changes_nothing_else(device, size):
    array = np.ones(size)
    source = ae.asarray(array, device=device)
    v, w = ae.Variable(array, device=device), ae.Variable(source)
    array += 1
    handles = [source, v.read(), w.assign(source), v.assign_add(0), v[:].copy(), ae.asarray(v), ae.identity(v)]
    for handle in handles:
        handle += 1
    ae.sync.wait(np.tanh(v.read()) + 1, np.exp(w) * 2)
    kept = v.read().resolve()
    v.assign_add(5)
    assert [set(h.resolve()) for h in (*handles, v.read(), w.read())] == [{2}] * len(handles) + [{6}, {1}]
    assert set(kept) == {1}


def test_old_values_are_freed(executor, no_gc):
    v = ae.Variable(np.ones(100_000))
    old = weakref.ref(v.assign_add(1).resolve().base.base)
    v.assign_add(1)
    ae.sync.drain()
    executor.stats()
    assert old() is None


def test_its_ops_run_on_its_executor(make_executor):
    home, other = make_executor(), make_executor()
    with home.activate():
        v = ae.Variable([1.0])
        before = v.read()
    with other.activate():
        w = ae.Variable([5.0])
        submitted = other.stats().submitted
        assert (v + v.assign_add(ae.asarray([1.0]))).tolist() == [4]
        assert other.stats().submitted == submitted
        with pytest.raises(ValueError, match="two executors"):
            v + w
        home.close()
        with pytest.raises(ae.ExecutorClosedError):
            v.assign(0)
        assert (before + w).tolist() == [6]


def test_an_initial_value_of_unknown_shape_is_waited_for(executor):
    v = ae.Variable(ae.submit(np.ones, (2, 3), "f4"))
    assert (v.shape, v.dtype) == ((2, 3), np.float32)


def test_python_protocols(device):
    v = ae.Variable(0.0, device=device)
    assert (bool(v), int(v), float(v), complex(v), np.asarray(v).shape, {v: 1}[v]) == (False, 0, 0.0, 0j, (), 1)
    rows = ae.Variable([[1], [2]], device=device)
    assert [row.tolist() for row in rows] == [[1], [2]]
    twins = [copy.copy(rows), copy.deepcopy(rows), pickle.loads(pickle.dumps(rows))]
    rows.assign(0)
    assert [twin.read().tolist() for twin in twins] == [[[1], [2]]] * 3
    assert twins[0].device == twins[1].device == rows.device


def test_writes_that_would_be_lost_are_refused(executor):
    v = ae.Variable([1.0])
    with pytest.raises(TypeError, match="assign_add"):
        v += 1
    with pytest.raises(TypeError, match="assign_add"):
        v[0] = 2
    assert v.read().tolist() == [1]


@pytest.mark.parametrize(
    "write",
    [
        lambda v: np.add(v, 1, out=v),
        lambda v: np.cumsum(ae.asarray([2.0]), out=v),
        lambda v: np.copyto(v, 2),
        lambda v: np.put(v, 0, 2),
        lambda v: np.add.at(v, [0], 1),  # which ignores the read-only flag
    ],
    ids=["ufunc", "function", "copyto", "put", "at"],
)
def test_numpy_cannot_write_to_it(executor, write):
    v = ae.Variable([1.0])
    with pytest.raises(TypeError, match="assign_add"):
        write(v)
    assert v.read().tolist() == [1]


@pytest.mark.parametrize("function", [lambda x: np.astype(x, "f4"), lambda x: np.diff(x, 0), np.transpose, np.sum])
def test_numpy_functions_take_it_for_what_read_gives(executor, function):
    v = ae.Variable([1.0, 2.0])
    result = function(v)
    v.assign(0)
    assert type(result) is ae.Handle
    assert_same_bits(result, function(np.array([1.0, 2.0])))
