"""A loop's callables are traced before it runs, so they must do the same each time."""

import itertools
import random
import secrets
import types

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp

RNG = np.random.default_rng(0)
HOLDER = types.SimpleNamespace(sources=[random.Random(0)])
COUNTER = itertools.count()

pytestmark = pytest.mark.usefixtures("executor")


def loop(change, turns=3):
    return ae.while_loop(
        lambda state: state[0] < turns, lambda state: (state[0] + 1, change(state[1])), (0, np.zeros(2))
    )


def rarely(rng):
    return lambda x: -x if rng.random() < 1e-9 else x


DRAWS = {
    "global state": lambda x: x + np.random.normal(size=2),
    "global state, lifted": lambda x: x + xnp.random.normal(size=2),
    "standard library": lambda x: x + random.random(),
    "global generator": lambda x: x + RNG.normal(),
    "own generator": lambda x: x + np.random.default_rng().random(),
    "own generator, array": lambda x: x + np.random.default_rng().random(2),
    "operating system": lambda x: x + secrets.randbelow(2**50),
    "attribute of an op": lambda x: np.roll(x, secrets.randbelow(2**50)),
    "argument of submit": lambda x: x + (ae.submit(float, secrets.randbelow(2**50)), 0)[1],
    "inside a branch": lambda x: ae.cond(x[0] > 0, lambda: x, lambda: x + secrets.randbelow(2**50)),
    "the same draw twice": lambda x: x + (RNG.random() < 2),
    "the same draw, by an attribute": lambda x: x + (HOLDER.sources[0].random() < 2),
    "a rare branch": rarely(np.random.RandomState(0)),
    "a rare branch on global state": rarely(random),
    "a traced function": ae.function(rarely(np.random.default_rng(0))),
    "a counter": lambda x: x + next(COUNTER),
}


@pytest.mark.parametrize("change", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("around", [lambda f: f, ae.function], ids=["eager", "traced"])
def test_a_draw_in_the_body_is_refused(change, around):
    with pytest.raises(TypeError, match="body_fn of while_loop draws random numbers"):
        around(loop)(change)


def test_a_draw_in_the_test_is_refused():
    with pytest.raises(TypeError, match="cond_fn of while_loop draws random numbers"):
        ae.while_loop(lambda x: x < RNG.random(), lambda x: x + 1, 0.0)


def test_state_that_the_body_keeps_outside_is_refused():
    outside = types.SimpleNamespace(total=0.0)

    def change(x):
        outside.total = outside.total + x
        return x

    with pytest.raises(TypeError, match="after its trace"):
        loop(change)


def test_our_own_generator_draws_on_each_turn():
    ours, theirs = xnp.random.default_rng(0), np.random.default_rng(0)
    assert loop(lambda x: x + ours.random(2))[1].tolist() == sum(theirs.random(2) for _ in range(3)).tolist()


def test_what_is_the_same_each_time_is_accepted():
    weights = []

    def change(x):
        if not weights:
            weights.append(RNG.random(2))
        ae.submit(lambda x: 0, x)
        return x + weights[0] + np.random.default_rng(1).random() * 0 + np.fmin(np.nan, x * 0)

    assert loop(change, turns=2)[1].tolist() == (weights[0] * 2).tolist()
