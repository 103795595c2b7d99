import contextvars

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._devices.emulated import EmulatedDriver
from tests.support.placement import sends, short


def test_a_chain_across_three_devices_enqueues_behind_a_stalled_kernel(four_devices, stall):
    executor = four_devices()
    with ae.device("CPU:0"):
        x = stall(np.arange(3.0))
    with ae.no_blocking():
        chain = [x]
        for device in ("GPU:0", "GPU:1", "CPU:1") * 3:
            with ae.device(device):
                chain.append(chain[-1] * 2)
        chain += chain[-1].to_device("GPU:1"), ae.identity(chain[-1])
        devices = [short(handle.device) for handle in chain]
        assert devices == [short(handle.backing_device) for handle in chain]
    assert devices == ["CPU:0", *("GPU:0", "GPU:1", "CPU:1") * 3, "GPU:1", "CPU:0"]
    assert not any(handle.done() for handle in chain)
    assert executor.stats().copies == 0
    stall.release()
    assert chain[-1].tolist() == chain[-2].tolist() == [0, 512, 1024]


def test_one_value_is_copied_to_one_device_once(four_devices):
    executor = four_devices()
    x = ae.asarray(np.ones(10))
    with ae.profile() as profile:
        results = [x.to_device("GPU:0")]
        for device in ("GPU:0", "GPU:1") * 3:
            with ae.device(device):
                results.append(x + x)
        ae.sync.wait(*results)
        assert sends(profile) == [("CPU:0", x.node_id)] * 2
        assert results[1].tolist() == results[1].tolist()
    assert (executor.stats().copies, executor.stats().copied_bytes) == (3, 240)


def test_a_write_is_never_served_from_an_old_copy(four_devices):
    four_devices()
    for home, away in (("CPU:0", "GPU:0"), ("GPU:0", "CPU:0"), ("CPU:0", "CPU:1"), ("CPU:1", "CPU:0")):
        x = ae.asarray(np.zeros(3), device=home)
        for turn in range(3):
            moved = x.to_device(away)
            ae.sync.wait(moved)
            moved += 10
            x += 1
            assert (x.tolist(), moved.tolist()) == ([turn + 1] * 3, [turn + 10] * 3)


def test_a_copy_between_cpus_moves_no_bytes(four_devices):
    executor = four_devices()
    x = ae.asarray(np.ones(10))
    assert np.shares_memory(x.to_device("CPU:1").resolve(), x.resolve())
    assert (executor.stats().copies, executor.stats().copied_bytes) == (1, 0)


def test_copies_overlap_kernels(four_devices, stall):
    four_devices()
    hold = ae.op(lambda x: x)
    hold.kernel("GPU")(stall.kernel)
    held = hold(ae.asarray([1.0], device="GPU:0"))
    assert stall.started.wait(30)
    assert ae.asarray([2.0], device="GPU:0").resolve(timeout=30).tolist() == [2]
    assert not held.done()


def test_kernels_overlap_copies(four_devices, stall, monkeypatch):
    four_devices()
    resident = ae.asarray([1.0], device="GPU:0")
    ae.sync.wait(resident)
    monkeypatch.setattr(EmulatedDriver, "_transfer", lambda self, array: stall.kernel(array.copy()))
    arriving = ae.asarray([2.0], device="GPU:0")
    assert stall.started.wait(30)
    ae.sync.wait(resident + 1, timeout=30)
    assert not arriving.done()


def test_a_cancelled_copy_is_not_reused(four_devices, stall):
    four_devices()
    x = stall(np.ones(2))
    assert x.to_device("GPU:0").cancel()
    with pytest.raises(KeyError), ae.group(), ae.device("GPU:1"):
        abandoned = x + 1
        raise KeyError
    results = [x.to_device("GPU:0"), x.to_device("GPU:1")]
    stall.release()
    assert [result.tolist() for result in results] == [[1, 1], [1, 1]]
    assert abandoned.tolist() == [2, 2]


def test_a_copy_that_another_request_needs_survives_its_group(four_devices, stall):
    four_devices()
    x = stall(np.ones(2))
    outside = contextvars.copy_context()
    with pytest.raises(KeyError), ae.group():
        abandoned = x + 1
        needed = outside.run(lambda: x + 2)
        raise KeyError
    stall.release()
    assert (short(needed.device), needed.tolist(), abandoned.cancel()) == ("GPU:0", [3, 3], True)


def test_a_copy_keeps_the_layout(four_devices):
    four_devices()
    array = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    back = ae.asarray(array, device="GPU:0").to_device("GPU:1").resolve()
    assert back.flags.f_contiguous and back.tolist() == array.tolist()


def test_a_finished_handle_on_an_accelerator_resolves_after_close(four_devices):
    executor = four_devices()
    x = ae.asarray([1.0], device="GPU:0") + 1
    executor.close()
    assert x.tolist() == [2]
