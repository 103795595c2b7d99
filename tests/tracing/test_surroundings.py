"""What traced code reads besides its arrays: instances, their attributes, random numbers and dataclasses."""

import dataclasses
import functools
import random
import types
import warnings

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits

X = np.array([1.0, 2.0])

pytestmark = pytest.mark.usefixtures("executor")


class Loads:
    __slots__ = ()

    def load(self, value):
        object.__setattr__(self, "weights", ae.asarray(np.full(2, value)))
        return self

    @ae.function
    def apply(self, x):
        return x * self.weights


@dataclasses.dataclass
class Layer(Loads):
    width: int = 2


@dataclasses.dataclass(frozen=True)
class FrozenLayer(Loads):
    width: int = 2


@dataclasses.dataclass
class LayerWithField(Loads):
    weights: object = dataclasses.field(init=False, compare=False)


class AllEqual(Loads):
    __slots__ = ("weights",)

    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


@pytest.mark.parametrize("cls", [Layer, FrozenLayer, LayerWithField, AllEqual])
def test_a_traced_method_uses_its_own_instance(cls):
    first, second = cls().load(3.0), cls().load(5.0)
    assert [layer.apply(np.ones(2)).tolist() for layer in (first, second, first)] == [[3, 3], [5, 5], [3, 3]]


def weighted(part, x):
    return x * part.weight


class Part:
    __slots__ = ("weight",)

    def __init__(self, weight):
        self.weight = weight

    def __call__(self, x):
        return weighted(self, x)


class Model:
    shift = 1.0

    def __init__(self):
        self.factor, self.handle, self.array, self.large = 2.0, ae.asarray(X), X.copy(), np.ones((10_000, 2))
        self.parts, self.options = [Part(2.0)], {"gain": 1.0}
        self.settings, self._hidden = types.SimpleNamespace(bias=0.0), 1.0
        self.served = self.traces = 0

    @property
    def hidden(self):
        return self._hidden

    def plain(self, x):
        for part in self.parts:
            x = part(x)
        x = x * self.factor * self.options["gain"] * self.hidden + self.shift + self.settings.bias
        return x * self.handle * self.array + self.large[0]

    @ae.function
    def apply(self, x):
        self.traces += 1
        return self.plain(x)


@pytest.mark.parametrize(
    "change",
    [
        "model.factor = 5.0",
        "model.shift = 5.0",
        "type(model).shift = 5.0",
        "model.handle = model.handle + 1",
        "model.array += 1",
        "model.large *= 3",
        "model.parts[0].weight = 7.0",
        "model.parts.append(Part(3.0))",
        "model.options['gain'] = 4.0",
        "model.settings.bias = 9.0",
        "model._hidden = 6.0",
    ],
)
@pytest.mark.parametrize("reached_as", ["self", "bound method", "closure", "partial", "nested"])
def test_a_changed_attribute_is_seen(change, reached_as):
    model = type("Own", (Model,), {})()
    traced = {
        "self": model.apply,
        "bound method": ae.function(model.plain),
        "closure": ae.function(lambda x: model.plain(x)),
        "partial": ae.function(functools.partial(Model.plain, model)),
        "nested": ae.function(lambda x: model.apply(x)),
    }[reached_as]
    before = np.array(traced(X))
    exec(change, {"model": model, "Part": Part})
    assert_same_bits(traced(X), np.array(model.plain(X)))
    assert not np.array_equal(traced(X), before)


def test_what_the_code_does_not_read_or_updates_itself_makes_no_new_trace():
    model = Model()
    for x in (X, X[:1]) * 3:
        model.served += 1
        model.factor = float("2")
        model.apply(x)
    assert model.traces == 2


def test_an_attribute_that_keeps_changing_is_named(caplog):
    model = Model()
    for number in range(10):
        model.factor = number
        model.apply(X)
    assert "attribute 'factor'" in caplog.text


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("draw", "source"),
    [
        (lambda rng: rng.normal(size=2), np.random.default_rng(0)),
        (lambda rng: rng.rand(2), np.random.RandomState(0)),
        (lambda rng: rng.random(), random.Random(0)),
        (lambda normal: normal(), np.random.default_rng(0).normal),
        (lambda part: part.weight.random(), Part(np.random.default_rng(0))),
        (lambda _: RNG.random(), None),
        (lambda _: np.random.normal(size=2), None),
        (lambda _: random.random(), None),
    ],
)
def test_frozen_random_numbers_warn(draw, source):
    with pytest.warns(RuntimeWarning, match="every call gets the same") as caught:
        ae.function(lambda x, source: x + draw(source))(X, source)
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="every turn gets the same"):
        ae.while_loop(lambda x: x[0] < 0, lambda x: x + draw(source), X)


def test_a_generator_that_is_not_drawn_from_is_no_cause_for_a_warning():
    with warnings.catch_warnings(action="error"):
        assert_same_bits(ae.function(lambda x, rng: x + 1)(X, RNG), X + 1)


@dataclasses.dataclass
class Line:
    slope: object
    offset: object


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class State:
    turns: object
    line: Line


@dataclasses.dataclass
class Derived:
    value: object

    def __post_init__(self):
        self.twice = self.value * 2


def test_a_traced_function_returns_dataclasses_of_handles():
    f = ae.function(lambda x: (State(3, Line(x * 2, x + 1)), Derived(x), x.device))
    for x in (X, X + 1):
        state, derived, device = f(x)
        assert (type(state), state.turns, type(state.line), device) == (State, 3, Line, derived.value.device)
        for result, expected in [(state.line.slope, x * 2), (state.line.offset, x + 1), (derived.twice, x * 2)]:
            assert_same_bits(result, expected)


def test_a_returned_dataclass_is_passed_back_without_a_new_trace():
    traces = []
    step = ae.function(lambda line: traces.append(1) or Line(line.slope * 2, line.offset))
    line = Line(ae.asarray(X), "kept")
    for _ in range(3):
        line = step(line)
    assert_same_bits(line.slope, X * 8)
    assert (line.offset, len(traces)) == ("kept", 1) and "line.slope" in step.graph(line)


def test_loops_and_branches_carry_dataclasses():
    def turn(state):
        line = ae.cond(state.turns == 1, lambda line: Line(line.offset, line.slope), lambda line: line, state.line)
        return State(state.turns + 1, Line(line.slope * 2, line.offset))

    last = ae.while_loop(lambda state: state.turns < 3, turn, State(0, Line(X, X * 10)))
    assert (last.turns.item(), last.line.slope.tolist(), last.line.offset.tolist()) == (3, [40, 80], [2, 4])
    with pytest.raises(TypeError, match="must keep its form"):
        ae.while_loop(lambda line: line.slope < 3, lambda line: State(line.slope, line.offset), Line(0, 0))
    with pytest.raises(TypeError, match=r"state\.offset is int64"):
        ae.while_loop(lambda line: line.slope < 3, lambda line: Line(line.slope, 0.5), Line(0, 0))
