"""What is particular to CUDA. The tests that need a GPU skip without one."""

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cuda
from tests.support.backends import assert_close, why_no_gpu
from tests.support.processes import run_script


@pytest.fixture
def gpu(make_rig):
    return make_rig("cuda", soft_placement=False)


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


def test_importing_loads_no_device_library():
    run_script("""
        import sys, asyncexec.devices
        assert not {"cupy", "distributed", "dask", "torch"} & sys.modules.keys()
    """)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("raise ImportError('libcuda.so.1 is missing')", "libcuda.so.1"), ("__version__ = '14.1.1'", "14.2 or later")],
)
def test_a_broken_installation_leaves_the_cpu(tmp_path, source, cause):
    (tmp_path / "cupy.py").write_text(source)
    run_script(f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import asyncexec as ae, pytest
        from asyncexec.devices import Cuda
        assert [device.device_type for device in ae.current_executor().devices] == ["CPU"]
        with pytest.raises(ae.DeviceError, match={cause!r}) as raised:
            Cuda()
        assert raised.value.__cause__ is not None
    """)


def test_without_a_visible_gpu_the_default_is_the_cpu():
    script = """
        import asyncexec as ae, pytest
        from asyncexec.devices import Cuda
        assert len(ae.current_executor().devices) == 1 and (ae.asarray([1]) + 1).resolve() == 2
        with pytest.raises(ae.DeviceError):
            Cuda()
    """
    run_script(script, CUDA_VISIBLE_DEVICES="")


@pytest.mark.skipif("why_no_gpu()", reason="no GPU can be used")
def test_the_default_executor_finds_the_gpu_and_a_forked_child_does_not():
    assert why_no_gpu() is None
    run_script("""
        import os, asyncexec as ae
        result = ae.asarray([1.0]) + 1
        assert result.device.device_type == "GPU" and result.resolve() == 2
        if not os.fork():
            result = ae.asarray([1.0]) + 1
            os._exit(not (result.device.device_type == "CPU" and result.resolve() == 2))
        assert os.wait()[1] == 0
    """)


def test_a_wrong_index_is_refused(gpu):
    with pytest.raises(ae.DeviceError, match="no CUDA device 99"):
        Cuda(99)


def test_dependent_kernels_are_launched_without_waiting(gpu, cupy, stall, monkeypatch):
    from asyncexec._devices.foreign import cuda_driver

    x, rows = gpu.put(np.ones((8, 4))), gpu.put(np.arange(8)[::-1])
    ae.sync.wait(x, rows)
    waits = []
    wait_for = cuda_driver._wait_for
    monkeypatch.setattr(cuda_driver, "_wait_for", lambda stream: waits.append(stream) or wait_for(stream))
    with ae.device("CPU:0"):
        start = stall()
    x = x * start
    for _ in range(30):
        x = (x + x.mean(axis=0))[rows] / 2
        x += 1
    stall.release()
    ae.sync.wait(x)
    assert len(waits) == 2 and waits[0] is not waits[1]  # the copy, and then the whole chain on the other stream
    assert_close(x, np.full((8, 4), 31.0))
    assert gpu.detours == 0


def test_done_means_computed(gpu, cupy):
    x = gpu.put(np.eye(4096))
    for _ in range(20):
        x = x @ x
    ae.sync.wait(x)
    assert gpu.executor._runtime.homes[1].driver._streams["compute"].done


def test_copies_and_kernels_do_not_share_freed_memory(gpu):
    busy = gpu.put(np.eye(2048))
    totals = []
    for number in range(60):
        busy = busy @ busy
        x = gpu.put(np.full(2**20, float(number)))
        x += busy[0, 0]
        totals.append(x.mean())
    assert ae.sync.gather(*totals) == [number + 1 for number in range(60)]


def test_memory_is_freed_with_the_handle_and_writes_are_in_place(gpu, cupy, no_gc):
    pool = cupy.get_default_memory_pool()
    before = pool.used_bytes()
    x = gpu.put(np.zeros(2**20)) + 1
    ae.sync.wait(x)
    address = x._current().data.buffer.flat.data.ptr
    x[3] = 5
    ae.sync.wait(x)
    assert x._current().data.buffer.flat.data.ptr == address
    del x
    ae.sync.drain()
    assert pool.used_bytes() == before


def test_kept_copies_are_freed_before_memory_runs_out(gpu, cupy, no_gc):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 50 * 2**20)
    try:
        arrays = [ae.asarray(np.full(2**21, float(number))) for number in range(8)]
        assert [float(array.max()) for array in arrays] == list(range(8))
    finally:
        pool.set_limit(0)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_special_functions(gpu, dtype):
    from asyncexec._devices.foreign.cuda_functions import SPECIAL

    special = pytest.importorskip("scipy.special")
    array = np.array([0, 0.25, 0.5, 1, -2, np.inf, np.nan], dtype)
    for name in SPECIAL:
        with ae.device(gpu.device):
            assert_close(getattr(special, name)(gpu.put(array)), getattr(special, name)(array), name)
    assert gpu.detours == 0


def test_the_embedding_model_runs_on_the_gpu_alone(make_rig, gpu):
    from tests.support.examples import load_model, make_batch

    gpu = make_rig("cuda", soft_placement=False, policy="explicit")
    model, batch = load_model(), make_batch(16, 64)
    result = model.convert(gpu.put)(*map(gpu.put, batch))
    assert (result.device, gpu.detours) == (gpu.device, 0)
    np.testing.assert_allclose(result.resolve(), model(*batch), atol=1e-5)
    assert gpu.detours == 0
