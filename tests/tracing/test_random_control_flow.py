"""Random programs with nested branches and loops give the same bits traced, eager and in plain NumPy."""

import contextlib
import random

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._base.thresholds import MIN_FUSED_ELEMENTS
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits, check_invariants
from tests.support.programs import random_program


class Plain:
    """Python's own control flow, for arrays and, with a wait at every test, for handles."""

    def __init__(self, devices=()):
        self.devices = devices

    def device(self, number):
        return ae.device(self.devices[number % len(self.devices)]) if self.devices else contextlib.nullcontext()

    def cond(self, pred, true_fn, false_fn, *operands):
        return (true_fn if pred else false_fn)(*operands)

    def while_loop(self, cond_fn, body_fn, state):
        while cond_fn(state):
            state = body_fn(state)
        return state

    def function(self, code):
        return code


class Graphs(Plain):
    cond = staticmethod(ae.cond)
    while_loop = staticmethod(ae.while_loop)
    function = staticmethod(ae.function)


def written(x, y):
    z = x.copy()
    row = z[1]
    z[::2] += y[::2]
    row *= 0.5
    return z


# Each keeps the shape and the dtype.
OPS = [
    lambda x, y: x + y,
    lambda x, y: np.tanh(x * y),
    lambda x, y: np.sin(x) - 0.25,
    lambda x, y: np.maximum(x, -y),
    lambda x, y: x - y.mean(axis=-1, keepdims=True),
    lambda x, y: np.where(x > y, x, y * 0.5),
    lambda x, y: np.sort(x, axis=0),
    lambda x, y: x[::-1] * y.std(),
    lambda x, y: np.cos(x @ y.T @ x),
    lambda x, y: x.T.reshape(x.shape),
    lambda x, y: x,
    written,
]


def random_block(rng, visible, depth):
    """A function of the control flow and of ``visible`` arrays, which gives two arrays."""
    statements = [random_statement(rng, visible + 2 * count, depth) for count in range(rng.randint(1, 4))]
    results = [-rng.randint(1, 2), rng.randrange(visible + 2 * len(statements))]

    def block(flow, values):
        for statement in statements:
            values = [*values, *statement(flow, values)]
        return tuple(values[position] for position in results)

    return block


def random_statement(rng, visible, depth):
    i, j = (max(rng.randrange(visible), rng.randrange(visible)) for _ in range(2))
    form = rng.choice(["ops", "ops", "device", *(["cond", "loop", "function"] if depth else [])])
    first, second, number = rng.choice(OPS), rng.choice(OPS), rng.randrange(4)
    if form == "ops":
        return lambda flow, v: (first(v[i], v[j]), second(v[j], v[i]))
    one = random_block(rng, visible + 2, max(0, depth - 1)) if depth else None
    other = random_block(rng, visible + 2, max(0, depth - 1)) if form == "cond" else None

    def on_device(flow, v):
        with flow.device(number):
            return first(v[i], v[j]), v[i] * 0.5

    def branch(flow, v):
        arms = (lambda *pair, arm=arm: arm(flow, [*v, *pair]) for arm in (one, other))
        return flow.cond(v[i][0, 0] > v[j][1, 1], *arms, v[i], v[j])

    def loop(flow, v):
        def goes_on(state):
            return (state[1][0][0, number] < 0.9) & (state[0] < number)

        return flow.while_loop(goes_on, lambda s: (s[0] + 1, one(flow, [*v, *s[1]])), (0, (v[i], v[j])))[1]

    def call(flow, v):
        return flow.function(lambda *pair: one(flow, [*v, *pair]))(v[i], v[j])

    return {"device": on_device, "cond": branch, "loop": loop, "function": call}[form]


SETUPS = {
    "one device": (lambda: [Cpu(2)], (), {}),
    "queued and cramped": (lambda: [Cpu(1)], (), {"execution": "queued", "max_pending_nodes": 8}),
    "several": (lambda: [Cpu(2), Cpu(1)], ("CPU:0", "CPU:1"), {"max_pending_bytes": 500}),
    "own memories": (lambda: [Cpu(1), Emulated(), Emulated()], ("CPU:0", "GPU:0", "GPU:1"), {}),
}


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("seed", range(40))
def test_traced_eager_and_numpy_agree(use_executor, seed, setup):
    backends, devices, options = SETUPS[setup]
    executor = use_executor(backends(), **options)
    block = random_block(random.Random(seed), 2, depth=3)
    shape = (4, MIN_FUSED_ELEMENTS // 4) if seed % 10 == 0 else (4, 6)
    numbers = np.random.default_rng(seed)
    traced = ae.function(lambda *inputs: block(Graphs(devices), inputs))
    for _ in range(2):
        arrays = [numbers.normal(size=shape).astype("f4") for _ in range(2)]
        expected = block(Plain(), arrays)
        handles = [ae.asarray(array) for array in arrays]
        ways = [traced(*handles), block(Graphs(devices), handles), block(Plain(devices), handles)]
        check_invariants(executor)
        for way, results in enumerate(ways):
            for result, wanted in zip(results, expected, strict=True):
                assert_same_bits(result, wanted, f"way {way}")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(50))
def test_every_dtype_and_layout_keeps_its_bits_in_a_branch(executor, seed):
    inputs, steps, expected, kept = random_program(seed, large=seed % 5 == 0)

    def code(*values):
        for step in steps:
            values = [*values, step(values)]
        return [values[position] for position in kept]

    results = ae.function(lambda *values: ae.cond(True, code, code, *values))(*inputs)
    for position, result in zip(kept, results, strict=True):
        assert_same_bits(result, expected[position], f"value {position}")
