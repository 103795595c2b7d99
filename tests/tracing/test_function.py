"""Tracing: arguments, results, the cache, captures, variables and writes."""

import collections
import copy
import dataclasses
import gc
import os
import pickle
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._tracing.function import _MAX_TRACES
from asyncexec.devices import Emulated
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_prompt_frees
from tests.support.processes import run_script

X = np.linspace(-1, 1, 6).reshape(2, 3)
Pair = collections.namedtuple("Pair", "left right")

pytestmark = pytest.mark.usefixtures("executor")


def counted(fn):
    """The traced function, and a list that grows with each trace."""
    traces = []
    return ae.function(lambda *args, **kwargs: traces.append(1) or fn(*args, **kwargs)), traces


def test_nested_arguments_and_results(any_mode):
    @ae.function
    def f(tree, *, scale):
        total = tree["a"][0] * scale + tree["pair"].right
        return {"total": total, "more": [Pair(total, tree["pair"].left), None, "text", 3, np.arange(2)]}

    for x in (X, X + 1):
        result = f({"a": [ae.asarray(x)], "pair": Pair(x * 2, x * 3)}, scale=2)
        assert_same_bits(result["total"], x * 2 + x * 3)
        pair, *constants, array = result["more"]
        assert type(pair) is Pair and pair.left is result["total"] and constants == [None, "text", 3]
        assert_same_bits(pair.right, x * 2)
        assert_same_bits(array, np.arange(2))


def test_an_array_argument_is_a_snapshot(stall):
    x = X.copy()
    result = ae.function(np.add)(stall(X), x)
    x[:] = 0
    stall.release()
    assert_same_bits(result, X + X)


def test_a_call_on_a_pending_input_is_one_node_and_never_waits(executor, stall):
    @ae.function
    def f(x):
        for _ in range(500):
            x = x + 1
        return x, x.sum()

    pending = stall()
    with ae.no_blocking():
        result, _ = f(pending)
        assert (result.shape, result.dtype, result.device) == ((4,), np.float64, executor.devices[0])
    assert executor.stats().submitted == 2 and result.node_id > pending.node_id
    stall.release()
    assert_same_bits(result, np.full(4, 501.0))


@dataclasses.dataclass
class Settings:
    scale: float


def test_one_trace_for_each_kind_of_input_and_scope(use_executor):
    use_executor([Emulated()])
    f, traces = counted(lambda x, k=None: x + 1)
    constants = [1, 1.0, True, 0.0, -0.0, float("nan"), np.float32(1), "1", (1,), [1], (1.0,), {1: 1}, {1.0: 1}, {1}]
    calls = [
        *(lambda x=x: f(x) for x in (X, X[0], X.astype("f4"), ae.asarray(X, device="GPU:0"))),
        *(lambda k=k: f(X, k) for k in [*constants, Settings(1), Settings(1.0)]),
        ae.device("CPU:0")(lambda: f(X)),
        ae.device_policy("silent")(lambda: f(X)),
    ]
    for call in calls * 2:
        call()
    f(X + 1, Settings(1))
    assert len(traces) == len(calls)


def test_an_unhashable_argument_is_named():
    with pytest.raises(TypeError, match=r"argument 'options' of .* bytearray"):
        ae.function(lambda x, options: x)(X, {"key": bytearray()})


def test_what_cannot_be_traced_is_refused():
    async def waits(x):
        return await x

    with pytest.raises(TypeError, match="waits is async def"):
        ae.function(waits)
    with pytest.raises(TypeError, match="takes a function"):
        ae.function(3)
    with pytest.raises(TypeError, match=r"SimpleNamespace as result\[1\].scale"):
        ae.function(lambda x: (x, Settings(types.SimpleNamespace(x=x))))(X)


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    f, traces = counted(lambda x, k: x * k)
    for k in range(1, 2 * _MAX_TRACES):
        f(X, 0), f(X, k)
    assert len(traces) == 2 * _MAX_TRACES
    assert_same_bits(f(X, 1), X)
    assert len(traces) == 2 * _MAX_TRACES + 1


def test_tracing_again_and_again_warns_once_and_names_the_argument(caplog):
    f = ae.function(lambda x, flag, rate: x * rate)
    for number in range(30):
        f(X, number % 2, rate=number / 10)
        assert number > 3 or not caplog.records
    [record] = caplog.records
    assert "argument 'rate'" in record.getMessage()


def test_threads_share_one_trace():
    barrier = threading.Barrier(6)
    f, traces = counted(lambda x: sum((x for _ in range(200)), start=x))

    def call(number):
        barrier.wait(30)
        return f(np.array(number)).item()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, range(6))) == [201 * number for number in range(6)]
    assert len(traces) == 1


def test_methods_are_traced_for_each_instance():
    class Layer:
        def __init__(self, bias):
            self.bias = ae.asarray(bias)

        @ae.function
        def apply(self, x):
            """Adds the bias."""
            return x + self.bias

    for bias in (1.0, 2.0):
        assert_same_bits(Layer(bias).apply(X), X + bias)
    assert Layer(0).apply.__doc__ == "Adds the bias." and "x" in Layer(0).apply.graph(X)


def test_a_copy_or_a_pickle_works_and_leaves_the_traces_behind():
    f = ae.function(np.negative)
    f(X)
    for twin in (copy.deepcopy(f), pickle.loads(pickle.dumps(f))):
        assert_same_bits(twin(X), -X)
    assert copy.deepcopy(doubled) is doubled


@ae.function
def doubled(x):
    return x * 2


def test_a_nested_function_joins_the_outer_trace():
    inner = ae.function(lambda x: (np.sin(x), x))

    @ae.function
    def outer(x):
        own = x + 1
        sine, same = inner(own)
        same[0] = 0  # a result is a new array, inside a trace as outside
        return sine + own + same

    same = X + 1
    same[0] = 0
    assert_same_bits(outer(X), np.sin(X + 1) + (X + 1) + same)
    assert "sin" in {node.op for node in outer.graph(X)}


def test_a_captured_handle_may_be_pending(stall):
    weight = stall(X)
    f, traces = counted(lambda x: x * weight)
    first = f(X)
    stall.release()
    assert_same_bits(first, X * X)
    assert_same_bits(f(X + 1), (X + 1) * X)
    assert len(traces) == 1


def test_a_write_to_a_captured_handle_shows_in_later_calls_only(caplog):
    expected, weight = X.copy(), ae.asarray(X)
    row = weight[1]
    whole, viewed = ae.function(lambda: weight * 2), ae.function(lambda: row * 2)
    results = []
    for number in range(10):
        results += [(whole(), expected * 2), (viewed(), expected[1] * 2)]
        if number % 2:
            assert_same_bits(row, expected[1])
        weight += 1
        expected += 1
    for result, wanted in results:
        assert_same_bits(result, wanted)
    assert "a handle that it captures keeps being written" in caplog.text


def test_writes_to_its_own_arrays_show_through_views(any_mode):
    def code(x, asarray):
        total = asarray(np.zeros((2, 3)))
        flat, before = total.reshape(-1), total + 0
        total += x
        flat[::2] *= 3
        y = x.copy()
        np.add(y.T, 1, out=y.T)
        return total, flat, before, y

    f, traces = counted(code)
    for x in (X, X + 1, X):
        for result, expected in zip(f(x, ae.asarray), code(x, np.asarray), strict=True):
            assert_same_bits(result, expected)
    assert len(traces) == 1


def test_a_result_can_be_written_without_changing_anything_else():
    weight, x = ae.asarray(X), ae.asarray(X)
    f = ae.function(lambda x: (x, weight, np.ones(2)))
    for _ in range(2):
        results = f(x)
        for result, expected in zip(results, (X, X, np.ones(2)), strict=True):
            assert_same_bits(result, expected)
            result += 1
    assert_same_bits(x, X)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "write",
    [lambda x: x.__iadd__(1), lambda x: x.T[0].__setitem__(0, 1), lambda x: np.sin(x, out=x), lambda x: x.sort()],
)
def test_writing_to_an_argument_or_a_captured_handle_is_refused(write, nested):
    x = ae.asarray(X)
    f = ae.function(write)
    with pytest.raises(TypeError, match=r"writes to an argument.*copy\(\)"):
        ae.function(lambda x: f(x + 1))(x) if nested else f(x)
    with pytest.raises(TypeError, match=r"made outside it.*Variable"):
        ae.function(lambda: write(x))()
    assert_same_bits(x, X)


@pytest.mark.parametrize(
    "wait",
    [ae.Handle.resolve, np.asarray, str, ae.sync.gather, lambda x: bool(x.any()), lambda x: x[x > 0].shape],
)
def test_waiting_for_a_traced_value_is_refused(wait, caplog):
    with pytest.raises(TypeError, match=r"traced value.*ae\.cond"):
        ae.function(lambda x: wait(x + 1))(X)
    gc.collect()
    assert not caplog.records


def test_a_value_that_leaks_from_its_trace_is_refused():
    leaked = []
    ae.function(leaked.append)(X)
    with pytest.raises(TypeError, match="after its trace"):
        (leaked[0] + 1).resolve()
    with pytest.raises(TypeError, match="after its trace"):
        ae.function(lambda x: x + leaked[0])(X)


def test_shapes_that_the_data_decide():
    f = ae.function(lambda x: x[x > 0] * 2)
    for x in (X, X + 5):
        assert_same_bits(f(f(x)), x[x > 0] * 4)


def test_variables_are_read_and_assigned_at_each_call_in_order(any_mode):
    total = ae.Variable(np.zeros(3))

    def step(x, other):
        before = total.read()
        total.assign_add(x)
        other.assign(total * 2)
        return before

    (f, traces), other = counted(step), ae.Variable(np.zeros(3))
    first = f(np.ones(3), other)
    total.assign_add(10)
    second = f(np.ones(3), other)
    assert [handle.tolist()[0] for handle in (first, second, total.read(), other.read())] == [0, 11, 12, 24]
    assert len(traces) == 1


def test_a_call_is_atomic_across_threads():
    counter = ae.Variable(0)
    f = ae.function(lambda: counter.assign(counter + 1))
    with ThreadPoolExecutor(4) as pool:
        handles = list(pool.map(lambda _: f(), range(200)))
    assert sorted(handle.item() for handle in handles) == list(range(1, 201))


def test_a_failed_assignment_leaves_the_variable_and_the_others_go_on():
    variable = ae.Variable(0.0)

    @ae.function
    def f(x, index):
        variable.assign_add(1)
        failed = variable.assign_add(x[index].sum())
        variable.assign_add(10)
        return failed

    with pytest.raises(IndexError):
        f(X, np.array([7])).resolve()
    assert float(variable) == 11


def test_it_runs_on_the_executor_of_its_variables(make_executor):
    with make_executor().activate():
        theirs = ae.Variable(1.0)
    ours = ae.Variable(2.0)
    assert_same_bits(ae.function(lambda x: x + theirs)(X), X + 1)
    with pytest.raises(ValueError, match="two executors"):
        ae.function(lambda: ours + 1 + theirs)()


def test_one_function_serves_one_executor_after_another(make_executor):
    weight = ae.asarray(X)
    f = ae.function(lambda x: x + weight)
    for _ in range(2):
        with make_executor() as executor:
            result = f(X)
        assert executor.stats().completed > 0
        assert_same_bits(result, X + X)
    with executor.activate(), pytest.raises(ae.ExecutorClosedError):
        f(X)


def test_own_ops_run_at_each_call_even_if_unused(any_mode):
    seen = []

    @ae.op(infer=lambda x, *, scale: (x, x), outputs=("a", "b"), pure=True)
    def both(x, *, scale):
        return x * scale, -x

    async def later(x):
        return x + 1

    @ae.function
    def f(x):
        with ae.device("CPU:0"):
            ae.submit(lambda x: seen.append((x[0, 0], ae.current_device())) or 0, x)
        a, b = both(x, scale=2)
        return ae.submit(later, a + b)

    assert_same_bits(f(X), X * 2 + -X + 1)
    f(X + 1)
    ae.sync.drain()
    assert sorted(seen) == [(-1, any_mode.devices[0].name), (0, any_mode.devices[0].name)]


def test_an_error_names_its_line_and_fails_only_what_depends_on_it():
    def code(x, index):
        return x[index] + 1, x * 2

    bad, good = ae.function(code)(X, np.array([9]))
    with pytest.raises(IndexError) as caught:
        bad.resolve()
    assert f"{__file__}:{code.__code__.co_firstlineno + 1}" in caught.value.__notes__[0]
    assert_same_bits(good, X * 2)
    bad, good = ae.function(lambda x, y: (x + 1, y + 1))(bad, good)
    assert_same_bits(good, X * 2 + 1)
    with pytest.raises(IndexError):
        bad.resolve()


def test_blocking_execution_raises_at_the_call(use_executor):
    use_executor(execution="blocking")

    @ae.function
    def f(x):
        ae.submit(lambda x: 1 // 0, x)

    with pytest.raises(ZeroDivisionError):
        f(X)


def test_the_errstate_of_the_call_and_of_the_function_both_apply():
    @ae.function
    def f(x):
        with np.errstate(divide="ignore"):
            return 1 / x, np.sqrt(x - 1)

    plain = ae.function(lambda x: 1 / x)
    for mode in ("ignore", "raise") * 2:
        with np.errstate(all=mode):
            inverse, *others = *f(np.zeros(2)), plain(np.zeros(2))
        assert_same_bits(inverse, np.full(2, np.inf))
        for handle in others:
            assert isinstance(handle.future().exception(30), FloatingPointError) == (mode == "raise")


@needs_prompt_frees
def test_a_trace_keeps_no_argument_or_result(no_gc):
    f = ae.function(lambda x: x + 1)
    x = ae.asarray(X)
    result = f(x)
    ae.sync.drain()
    arrays = [weakref.ref(handle.resolve().base) for handle in (x, result)]
    del x, result
    ae.current_executor().stats()
    assert [array() for array in arrays] == [None, None]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")
def test_a_child_forked_during_a_trace_does_not_wait_for_that_trace():
    # With endless patience, a child that waited for its parent's thread would never report.
    result = run_script("""
        import importlib, os, signal, threading
        import asyncexec as ae

        importlib.import_module("asyncexec._tracing.function")._PATIENCE_SECONDS = -1
        parent, tracing, gate = os.getpid(), threading.Event(), threading.Event()

        @ae.function
        def double(x):
            if os.getpid() == parent:
                tracing.set()
                gate.wait(60)
            return x * 2

        threading.Thread(target=lambda: double(ae.asarray([1, 2]))).start()
        tracing.wait(30)
        if os.fork() == 0:
            signal.alarm(30)
            print(double(ae.asarray([1, 2])).tolist(), flush=True)
            os._exit(0)
        os.wait()
        gate.set()
    """)
    assert result.stdout == "[2, 4]\n"


def test_clear_forgets_the_traces_and_spares_pending_calls(stall, caplog):
    class Model:
        @ae.function
        def scale(self, x):
            return x * traced.pop()

    model, x, results = Model(), stall(), []
    for factor in range(10):
        traced = [factor]
        results += [model.scale(x), model.scale(x)]
        (model.scale if factor % 2 else Model.scale).clear()
    stall.release()
    assert [result.resolve()[0] for result in results] == np.repeat(range(10), 2).tolist()
    assert not caplog.records
