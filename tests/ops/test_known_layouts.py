"""A reshape of a pending array is known to be a view wherever no layout could make it copy."""

import random

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits

LAYOUTS = [np.copy, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2], lambda x: np.tile(x, 2)[:, :12]]
STEPS = [
    lambda x: x.reshape(-1),
    lambda x: x.ravel(),
    lambda x: x.reshape(-1, 1),
    lambda x: x.reshape(2, -1) if x.size % 2 == 0 else x,
    lambda x: x.reshape(-1, 3, 2) if x.size % 6 == 0 else x,
    lambda x: x.reshape(-1, 12) if x.size % 12 == 0 else x,
    lambda x: x.reshape(x.shape[::-1], order="F"),
    lambda x: x[1:] if len(x) > 4 else x,
    lambda x: x[::-1],
    lambda x: x.T,
]


def pending(stall, array, lay_out):
    return ae.op(lambda x: lay_out(x), infer=lambda x: x)(stall(array))


@pytest.mark.parametrize("lay_out", LAYOUTS)
def test_writes_show_where_they_do_in_numpy(executor, make_stall, lay_out):
    for seed in range(40):
        rng, stall, array = random.Random(seed), make_stall(), np.arange(144.0).reshape(12, 12)
        handles, arrays = [pending(stall, array, lay_out)], [lay_out(array)]
        for step in rng.choices(STEPS, k=rng.choice([6, 45])):
            at = rng.randrange(len(arrays))
            for chain in (handles, arrays):
                chain.append(step(chain[-1]))
                chain[at][0] += 1
        stall.release()
        for handle, expected in zip(handles, arrays, strict=True):
            assert_same_bits(handle, expected, f"seed {seed}")


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.reshape(-1).reshape(50, 8).reshape(20, 20),
        lambda x: x.reshape(-1, 1)[1:].reshape(-1),
        lambda x: x.ravel()[1:],
        lambda x: x.reshape(20, 4, 5).reshape(20, 20).T,
    ],
)
def test_a_long_chain_keeps_few_storages(executor, stall, step):
    array = np.arange(400.0).reshape(20, 20)
    view, expected = pending(stall, array, np.asfortranarray), np.asfortranarray(array)
    for _ in range(150):
        view, expected = step(view), step(expected)
    assert len(view._path.storages) <= 20
    stall.release()
    assert_same_bits(view, expected)
