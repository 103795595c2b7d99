"""A long chain of views of a pending array keeps few steps, and gives what NumPy gives."""

import gc
import random
import weakref

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.marks import needs_prompt_frees

STEPS = [
    lambda x: x[1:] if len(x) > 3 else x,
    lambda x: x[..., ::-1],
    lambda x: x.T,
    lambda x: x[None][0],
    lambda x: x[:, :-1] if x.shape[1] > 3 else x,
    lambda x: np.flip(x, 0),
    lambda x: np.swapaxes(x, 0, 1),
]


def pending(stall, array, order):
    return ae.op(lambda x: np.array(x, order=order), infer=lambda x: x)(stall(array))


@pytest.mark.parametrize("devices", [[Cpu(1)], [Cpu(1), Emulated()]], ids=["host", "with a device"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("seed", range(3))
def test_reads_and_writes_through_a_long_chain(use_executor, stall, devices, order, seed):
    use_executor(devices)
    array = np.array(np.arange(40 * 50 * 3.0).reshape(40, 50, 3), order=order)
    whole, rng = pending(stall, array, order), random.Random(seed)
    view, part, reads = whole[:, ::2], array[:, ::2], []
    for number in range(150):
        step = rng.choice(STEPS)
        view, part = step(view), step(part)
        assert len(view._path.lineage()) <= 33
        if not number % 20:
            view[0] += number
            part[0] += number
            reads.append((view + 0, part + 0))
    stall.release()
    for found, expected in [*reads, (view, part), (whole, array)]:
        assert_same_bits(found, expected)
    assert view.strides == part.strides


@pytest.mark.parametrize(
    "first", [np.diagonal, lambda x: np.broadcast_to(x[0], (3, 80)).T, lambda x: x.imag, lambda x: x.view(np.float64)]
)
def test_other_views_in_a_chain(executor, stall, first):
    array = np.arange(6400).reshape(80, 80) * (1 + 2j)
    view, part = first(pending(stall, array, "C")), first(array)
    for _ in range(70):
        view, part = view[1:], part[1:]
    doubled = view * 2
    stall.release()
    assert_same_bits(doubled, part * 2)
    assert_same_bits(view, part)
    assert view.flags.writeable == part.flags.writeable


@needs_prompt_frees
@pytest.mark.parametrize("pick", [lambda x: x[0], lambda x: x[1:][0], lambda x: x[::2].ravel()])
def test_a_copy_from_a_pending_selection_lets_go_of_the_selection(executor, stall, pick):
    source = stall(np.ones(100_000))
    selection = source[source > 0]
    alive, picked = weakref.ref(selection._current()), pick(selection)
    del selection
    stall.release()
    assert picked.resolve(30).ravel()[0] == 1
    executor.close()
    gc.collect()
    assert alive() is None


def test_ever_new_slices_of_a_pending_array_need_no_plans(executor, stall):
    rest = stall(np.zeros(1000))
    plans = len(executor._runtime.plans)
    for _ in range(500):
        rest = rest[1:]
    assert (rest.shape, len(executor._runtime.plans)) == ((500,), plans)
    with pytest.raises(IndexError):
        rest[1:, 1:]
