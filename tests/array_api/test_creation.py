import numpy as np
import pytest

import asyncexec as ae
import asyncexec.array_api as xp
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits

CREATIONS = [
    lambda xp, **device: xp.zeros((2, 3), dtype=xp.int8, **device),
    lambda xp, **device: xp.ones(3, **device),
    lambda xp, **device: xp.full((2,), 1.5, **device),
    lambda xp, **device: xp.eye(2, 3, k=1, **device),
    lambda xp, **device: xp.arange(1, 9, 0.7, **device),
    lambda xp, **device: xp.linspace(0, 1, 7, endpoint=False, **device),
    lambda xp, **device: xp.fft.fftfreq(7, d=0.3, **device),
    lambda xp, **device: xp.fft.rfftfreq(8, **device),
    lambda xp, **device: xp.ones_like(np.zeros((2, 2), np.float32), **device),
    lambda xp, **device: xp.asarray([1, 2], **device),
    lambda xp, **device: xp.from_dlpack(np.arange(3), **device),
]


@pytest.mark.parametrize("create", CREATIONS)
def test_creation_honours_the_device_argument_and_scope(use_executor, create):
    host, first, second = use_executor([Cpu(1), Emulated(), Emulated()], policy="explicit").devices
    with ae.device(second):
        results = create(xp), create(xp, device=first), create(xp, device="cpu")
    assert [result.device for result in results] == [second, first, host]
    for result in results:
        assert_same_bits(result, create(np))
    with pytest.raises(ae.PlacementError, match="no such device"):
        create(xp, device="GPU:7")


def test_a_loop_of_ones_meets_the_limits(use_executor, stall):
    executor = use_executor([Cpu(1)], max_pending_nodes=5)
    stall()
    made = []
    with ae.no_blocking(), pytest.raises(ae.WouldBlockError):
        for _ in range(10):
            made.append(xp.ones(1_000_000))
    assert not any(array.done() for array in made)
    assert executor.stats().pending_nodes == 5


@pytest.mark.parametrize("n", [0, 1, 2, 7, 8, -1, 2.0])
@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(any_mode, name, n):
    try:
        expected = getattr(np.fft, name)(n, 0.1)
    except (ValueError, ZeroDivisionError) as error:
        with pytest.raises(type(error)):
            getattr(xp.fft, name)(n, d=0.1)
    else:
        assert_same_bits(getattr(xp.fft, name)(n, d=0.1), expected)
        assert_same_bits(getattr(xp.fft, name)(n, d=0.1, dtype=xp.float32), expected.astype(np.float32))


def test_from_dlpack_takes_a_snapshot_unless_told_not_to(executor):
    array = np.arange(3.0)
    snapshot, shared = xp.from_dlpack(array), xp.from_dlpack(array, copy=False)
    assert np.shares_memory(shared.resolve(), array)
    array[0] = 9
    assert snapshot.tolist() == [0, 1, 2]


def test_from_dlpack_of_a_handle_does_not_wait(executor, stall):
    x = stall()
    with ae.no_blocking():
        assert xp.from_dlpack(x) is x
        copy = xp.from_dlpack(x, copy=True)
        x[0] = 5
    stall.release()
    assert copy.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("max_version", [None, (0, 8), (1, 0)])
def test_a_consumer_that_forbids_a_copy_is_served_under_every_protocol(executor, max_version):
    x = xp.arange(3.0)

    class Consumer:
        def __dlpack__(self, **options):
            return x.__dlpack__(copy=False, max_version=max_version)

    assert np.shares_memory(np.from_dlpack(Consumer()), x)


def test_dlpack_carries_arrays_to_and_from_another_library(executor):
    import array_api_strict

    there = array_api_strict.from_dlpack(xp.arange(6.0)[::-2])
    assert xp.from_dlpack(there + 1).tolist() == [6, 4, 2]
