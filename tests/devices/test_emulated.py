import numpy as np
import pytest

import asyncexec as ae
from asyncexec._array import planner
from asyncexec.devices import Emulated

KIB = np.ones(128)


@pytest.mark.parametrize("source", ["CPU:0", "GPU:1"])
def test_a_missing_copy_fails(use_executor, monkeypatch, source):
    use_executor([Emulated(), Emulated()])
    x = ae.asarray([1.0], device=source)
    monkeypatch.setattr(planner, "_plan_copies", lambda *arguments: None)
    with ae.device("GPU:0"), pytest.raises(ae.DeviceError, match="input 0 is not in the memory"):
        (x + 1).resolve()


def test_a_missing_copy_to_the_host_fails(use_executor, monkeypatch):
    use_executor([Emulated()])
    x = ae.asarray([1.0], device="GPU:0")
    monkeypatch.setattr(planner, "_plan_copies", lambda *arguments: None)
    for function in (np.tanh, np.copy, np.sum, lambda x: np.concatenate([x, x]), lambda x: x == 1):
        with ae.device("CPU:0"), pytest.raises((ae.DeviceError, AttributeError), match=r"emulated GPU|Resident"):
            function(x).resolve()


def test_copies_are_real(use_executor):
    use_executor([Emulated()])
    x = ae.asarray(KIB)
    assert not np.shares_memory(x.to_device("GPU:0").resolve(), x.resolve())


def test_a_copy_takes_copy_seconds(use_executor, monkeypatch):
    slept = []
    monkeypatch.setattr("asyncexec._devices.emulated.time.sleep", slept.append)
    use_executor([Emulated(copy_seconds=7.0), Emulated(copy_seconds=5.0)])
    ae.asarray(KIB, device="GPU:0").to_device("GPU:1").resolve()
    assert slept == [7, 5, 5]


def test_running_out_fails_that_node_and_the_device_goes_on(use_executor, no_gc):
    use_executor([Emulated(memory_bytes=2048)])
    x = ae.asarray(KIB, device="GPU:0")
    too_large = np.concatenate([x, x])
    dependent = too_large + 1
    with pytest.raises(MemoryError, match="2048 bytes were asked for, and 1024 of 2048 are in use") as error:
        dependent.resolve()
    assert "concatenate" in error.value.__notes__[0]
    for _ in range(20):
        assert (x + 1).tolist() == [2] * 128


def test_a_copy_that_failed_is_made_again(use_executor, no_gc):
    use_executor([Emulated(memory_bytes=1024)])
    x, hog = ae.asarray(KIB), ae.asarray(KIB, device="GPU:0")
    ae.sync.wait(hog)
    with pytest.raises(MemoryError):
        x.to_device("GPU:0").resolve()
    del hog
    assert x.to_device("GPU:0").tolist() == KIB.tolist()


def test_kept_copies_are_freed_before_memory_runs_out(use_executor, no_gc):
    executor = use_executor([Emulated(memory_bytes=3000)])
    sources = [ae.asarray(KIB * number) for number in range(8)]
    assert [float(source.sum()) for source in sources * 2] == [128 * number for number in range(8)] * 2
    assert executor.stats().failed == 0


def test_views_and_writes_in_place_take_no_memory(use_executor, no_gc):
    use_executor([Emulated(memory_bytes=1024)])
    x = ae.asarray(KIB, device="GPU:0")
    view = x[::2].T
    ae.sync.wait(view)
    x += 1
    assert view.tolist() == [2] * 64


def test_executors_that_share_a_backend_do_not_share_its_memory(make_executor):
    backend = Emulated(memory_bytes=1024)
    handles = []
    for executor in (make_executor([backend]), make_executor([backend])):
        with executor.activate():
            handles.append(ae.asarray(KIB, device="GPU:0"))
    assert [array.sum() for array in ae.sync.gather(*handles)] == [128, 128]


@pytest.mark.parametrize(
    "options", [{"memory_bytes": -1}, {"copy_seconds": -1}, {"copy_seconds": np.nan}, {"device_type": "GPU:0"}], ids=str
)
def test_bad_settings(options):
    with pytest.raises(ValueError, match=next(iter(options)).replace("_", ".")):
        Emulated(**options)
