"""A traced function that is not pure does at each call what the plain function would."""

import collections
import functools
import gc
import inspect
import random
import types
import weakref

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp
from asyncexec._tracing.executable import store_all
from tests.support.checks import assert_same_bits
from tests.support.interruptions import each_point
from tests.support.marks import needs_prompt_frees

X = np.array([1.0, 2.0])
SCALE = 2.0
IS_COMPILED = not inspect.isfunction(store_all)

pytestmark = pytest.mark.usefixtures("executor")


class Model:
    shift = 1.0

    def __init__(self):
        self.handle, self.large = ae.asarray(X), np.ones((100_000, 2))
        self.parts, self.options = [np.negative], {"gain": 1.0}

    def plain(self, x):
        for part in self.parts:
            x = part(x)
        x = x * SCALE * self.options["gain"] * getattr(self, "late", 1.0) + self.shift
        return x * self.handle + (x + self.large).sum()

    apply = ae.function(plain)


@pytest.mark.parametrize(
    "change",
    [
        "monkeypatch.setitem(globals(), 'SCALE', 3.0)",
        "monkeypatch.setattr(Model, 'shift', 5.0)",
        "model.late = 5.0",
        "model.handle = model.handle + 1",
        "model.handle[0] = 7",
        "model.large[1, 1] = 3",
        "model.parts.append(np.sin)",
        "model.options['gain'] = 4.0",
    ],
)
@pytest.mark.parametrize("reached_as", ["self", "closure", "partial", "nested"])
def test_nothing_goes_stale(change, reached_as, monkeypatch):
    model = Model()
    traced = {
        "self": model.apply,
        "closure": ae.function(lambda x: model.plain(x)),
        "partial": ae.function(functools.partial(Model.plain, model)),
        "nested": ae.function(lambda x: model.apply(x)),
    }[reached_as]
    before = np.array(traced(X))
    exec(change)
    assert_same_bits(traced(X), np.array(model.plain(X)))
    assert not np.array_equal(traced(X), before)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random, xnp.random.default_rng])
def test_each_call_draws_anew(make):
    noisy, ours, theirs = ae.function(lambda x, rng: x + rng.random()), make(0), make(0)
    for _ in range(3):
        assert_same_bits(noisy(X, ours), X + float(theirs.random()))


def test_a_pandas_series_is_read_at_each_call():
    weights = pytest.importorskip("pandas").Series([1.0, 2.0])
    f = ae.function(lambda x: x * weights.to_numpy())
    f(X)
    weights[0] = 5
    assert f(X).tolist() == [5, 4]


class Stateful:
    def __init__(self, asarray):
        self.asarray, self.total, self.history, self.cached = asarray, asarray(np.zeros(2)), [], None

    def step(self, x):
        if self.cached is None:
            self.cached = self.asarray(np.zeros(2))
            self.cached += x
        self.total = self.total + x * self.cached
        self.last, self.head = x, self.total[:1]
        self.history.append(self.total.sum())
        return types.SimpleNamespace(mean=self.total.mean())


@pytest.mark.parametrize("is_pending", [False, True])
def test_what_the_code_stores_gets_its_value(any_mode, is_pending):
    ours, theirs, step = Stateful(ae.asarray), Stateful(np.asarray), ae.function(Stateful.step)
    for x in (X, X * 3, X - 5):
        given = ae.submit(np.copy, x) if is_pending else ae.asarray(x)
        assert_same_bits(step(ours, given).mean, theirs.step(x).mean)
        for state in (ours, theirs):
            state.head += 1
    for name in ("total", "cached", "last", "head"):
        assert_same_bits(getattr(ours, name), getattr(theirs, name))
    assert [float(entry) for entry in ours.history] == theirs.history


def test_a_call_that_stores_values_is_still_one_node(executor, stall):
    state, pending = Stateful(ae.asarray), stall(X)
    with ae.no_blocking():
        ae.function(state.step)(pending)
    assert executor.stats().submitted == 2
    stall.release()
    assert state.total.tolist() == [1, 4]


def test_a_call_that_raises_keeps_what_it_stored_and_changes_no_variable():
    state, count, seen = types.SimpleNamespace(total=ae.asarray(X)), ae.Variable(0), []

    @ae.function
    def f(x):
        state.total = state.total + x
        state.count = count.assign_add(1)
        ae.submit(seen.append, x)
        raise KeyError

    with pytest.raises(KeyError):
        f(X)
    ae.sync.drain()
    assert (state.total.tolist(), int(count), seen) == ([2, 4], 0, [])
    with pytest.raises(TypeError, match="traced value has no data"):
        state.count.resolve()


def test_a_value_that_leaks_from_a_branch_is_refused():
    leaked = []
    ae.cond(True, lambda x: leaked.append(x + 1) or x, lambda x: x, X)
    with pytest.raises(TypeError, match="after its trace"):
        leaked[0].resolve()


@pytest.mark.parametrize("asarray", [np.asarray, ae.asarray])
def test_a_change_to_a_container_reaches_the_callers(asarray):
    first, inner = asarray(X), [asarray(X)]
    state = collections.OrderedDict(kept=first, total=asarray(X), gone=1, inner=inner)

    @ae.function
    def step(state):
        state["total"] = state["total"] + state.pop("gone", 2)
        state["inner"].append(state["kept"] * 2)

    step(state)
    step(state)
    assert list(state) == ["kept", "total", "inner"] and state["kept"] is first and state["inner"] is inner
    assert [array.tolist() for array in (state["total"], *inner)] == [[4, 5], [1, 2], [2, 4], [2, 4]]


@needs_prompt_frees
def test_a_method_does_not_keep_its_instance_alive():
    model = Model()
    model.apply(X).resolve()
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_an_array_of_objects_passes_as_it_is():
    names = np.array(["a", None])
    total, same = ae.function(lambda x, names: (x + len(names), names))(X, names)
    assert total.tolist() == [3, 4] and same is names


@pytest.mark.skipif(not IS_COMPILED, reason="uncompiled, a signal can arrive between any two statements")
def test_an_interrupt_leaves_stored_values_whole_and_variables_in_step():
    @ae.function
    def step(state, x):
        state.total = state.total + x
        state.first.assign_add(1)
        state.second.assign_add(1)

    for point in each_point(KeyboardInterrupt):
        state = types.SimpleNamespace(total=ae.asarray(X), first=ae.Variable(0), second=ae.Variable(0))
        with point:
            step(state, X)
        assert state.total.resolve(30).tolist() in ([1, 2], [2, 4]), point.where
        assert int(state.first) == int(state.second), point.where
