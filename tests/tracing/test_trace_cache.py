"""Pure functions: what they take and give, and when they are traced again."""

import dataclasses
import datetime
import decimal
import os
import pathlib
import random
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp
from asyncexec._tracing.trace_cache import _MAX_TRACES
from asyncexec.devices import Emulated
from tests.support.checks import assert_same_bits
from tests.support.processes import run_script

X = np.linspace(-1, 1, 6).reshape(2, 3)

pytestmark = pytest.mark.usefixtures("executor")


def counted(fn):
    """The traced function, and a list that grows with each trace."""
    traces = []
    return ae.function(lambda *args, **kwargs: traces.append(1) or fn(*args, **kwargs), pure=True), traces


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


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    f, traces = counted(lambda x, k: x * k)
    for k in range(1, 2 * _MAX_TRACES):
        f(X, 0), f(X, k)
    assert len(traces) == 2 * _MAX_TRACES
    assert_same_bits(f(X, 1), X)
    assert len(traces) == 2 * _MAX_TRACES + 1


def test_tracing_again_and_again_warns_once_and_names_the_argument(caplog):
    f = ae.function(lambda x, flag, rate: x * rate, pure=True)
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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")
def test_a_child_forked_during_a_trace_does_not_wait_for_that_trace():
    # With endless patience, a child that waited for its parent's thread would never report.
    result = run_script("""
        import importlib, os, signal, threading
        import asyncexec as ae

        importlib.import_module("asyncexec._tracing.trace_cache")._PATIENCE_SECONDS = -1
        parent, tracing, gate = os.getpid(), threading.Event(), threading.Event()

        @ae.function(pure=True)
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
    @dataclasses.dataclass
    class Model:
        @ae.function(pure=True)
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


def test_immutable_values_are_told_apart():
    f, traces = counted(lambda x, k: x + 1)
    noon = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
    constants = [b"1", 1j, ..., range(2), slice(1), slice(1.0), frozenset({1}), {(1, 2): 3}, np.dtype("f4"), np.float32]
    constants += [noon, noon.astimezone(datetime.timezone.max), decimal.Decimal(1), decimal.Decimal("1.0")]
    constants += [pathlib.Path("a"), np.tanh, xnp.tanh, np.sum, xnp.sum, abs, counted, ae.DevicePolicy.WARN]
    for constant in constants * 2:
        f(X, constant)
    assert len(traces) == len(constants)


class Tagged(list):
    def __init__(self):
        self.scale = 2


MUTABLE = [types.SimpleNamespace(), bytearray(), np.random.default_rng(0), random.random, np.random.rand, Tagged()]


@pytest.mark.parametrize("item", [*MUTABLE, xnp.random.rand, (lambda k: lambda: k)(1), {object()}])
def test_an_argument_that_could_change_is_refused_by_name(item):
    with pytest.raises(TypeError, match=r"argument .options.* holds an object of type"):
        ae.function(lambda x, options: x, pure=True)(X, {"key": Settings(item)})


def test_self_is_refused_unless_it_is_a_container():
    class Layer:
        @ae.function(pure=True)
        def apply(self, x):
            return x * self.weights

    @dataclasses.dataclass(eq=False)
    class Record(Layer):
        width: int = 3

    with pytest.raises(TypeError, match="argument 'self' of apply"):
        Layer().apply(X)
    record = Record()
    for weights in (2.0, 3.0, np.ones(3), np.arange(3.0), ae.asarray(X)):
        record.weights = weights
        assert_same_bits(record.apply(X), X * np.array(weights))


def test_a_result_that_could_hide_a_traced_value_is_refused():
    with pytest.raises(TypeError, match=r"SimpleNamespace as result\[1\].scale"):
        ae.function(lambda x: (x, Settings(types.SimpleNamespace(x=x))), pure=True)(X)


def test_a_value_that_leaks_from_its_trace_is_refused():
    leaked = []
    ae.function(leaked.append, pure=True)(X)
    with pytest.raises(TypeError, match="after its trace"):
        (leaked[0] + 1).resolve()
    with pytest.raises(TypeError, match="after its trace"):
        ae.function(lambda x: x + leaked[0])(X)


@pytest.mark.parametrize("is_exported_first", [False, True])
def test_a_write_through_an_export_of_a_captured_handle_is_seen(is_exported_first):
    weight = ae.asarray(X)
    f, array = ae.function(lambda x: x * weight, pure=True), np.asarray(weight) if is_exported_first else None
    f(X)
    array = np.asarray(weight) if array is None else array
    array += 1
    assert_same_bits(f(X), X * (X + 1))


def test_only_a_write_to_a_captured_handle_traces_again(stall, caplog):
    weight, count = stall(X), ae.Variable(0)
    f, traces = counted(lambda x: (x * weight, count.assign_add(1)))
    f(X)
    stall.release()
    f(X + 1)
    assert (len(traces), int(count)) == (1, 2)
    for _ in range(9):
        weight += 1
        f(X)
    assert len(traces) == 10 and "a handle that it captures keeps being written" in caplog.text


@pytest.mark.parametrize("change", ["state[0].scale = x + 1", "state.append(x)", "state[1].pop('rate')"])
def test_a_change_to_an_argument_that_would_be_lost_is_refused(change):
    with pytest.raises(TypeError, match="only a copy"):
        ae.function(lambda state, x: exec(change, {"state": state, "x": x}), pure=True)([Settings(X), {"rate": 1}], X)


def borrowed(w):
    with ae.borrow(w) as array:
        return array.copy()


READS = {
    "asarray": np.asarray,
    "array": np.array,
    "item": lambda w: w.item(),
    "tolist": lambda w: w.tolist(),
    "resolve": lambda w: w.resolve(),
    "bytes": lambda w: np.frombuffer(w.tobytes()),
    "text": lambda w: float(str(w).strip("[]")),
    "dlpack": np.from_dlpack,
    "borrow": borrowed,
    "in a branch": lambda w: ae.cond(ae.asarray(True), lambda: xnp.ones(1) * w.item(), lambda: xnp.zeros(1)),
}


@pytest.mark.parametrize("write", [lambda w: w.fill(3), lambda w: np.asarray(w).fill(3)], ids=["op", "export"])
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_write_to_a_captured_handle_whose_data_were_read_traces_again(read, write):
    w = ae.asarray([2.0])
    f, traces = counted(lambda x: x * read(w))
    assert (f(np.ones(1)).tolist(), f(np.ones(1)).tolist(), len(traces)) == ([2.0], [2.0], 1)
    write(w)
    assert f(np.ones(1)).tolist() == [3.0]


def test_a_captured_view_that_was_read_follows_its_base_and_a_live_export():
    base = ae.asarray([1.0, 2.0])
    view = base[1:]
    f, _ = counted(lambda x: x * np.asarray(view))
    f(np.ones(1))
    base[1] = 3
    memory = np.asarray(base)
    assert f(np.ones(1)).tolist() == [3.0]
    memory[1] = 4
    assert f(np.ones(1)).tolist() == [4.0]


@pytest.mark.parametrize("make", [np.array, ae.asarray])
def test_an_array_that_is_given_twice_is_one_object(make):
    x, y = make([1.0]), make([5.0])
    f, traces = counted(lambda a, rest: (a is rest[0], a + rest[0]))
    for a, b in [(x, x), (x, y), (y, y), (y, x)]:
        is_same, total = f(a, [b])
        assert (is_same, total.tolist()) == (a is b, (a + b).tolist())
    assert len(traces) == 2
