import numpy as np
import pytest

import asyncexec as ae
import asyncexec.array_api as xp
from asyncexec.devices import Cpu, Emulated

info = xp.__array_namespace_info__()


def test_devices_are_the_current_executors(use_executor):
    executor = use_executor([Cpu(1), Emulated()])
    assert info.devices() == executor.devices
    with ae.Executor([Cpu(1)]) as inner:
        assert info.devices() == inner.devices != executor.devices


def test_the_default_device_is_where_new_arrays_go(use_executor):
    host, gpu = use_executor([Cpu(1), Emulated()]).devices
    assert info.default_device() == xp.ones(2).device == gpu
    with ae.device(host):
        assert info.default_device() == xp.ones(2).device == host


def test_dtypes(executor):
    device = executor.devices[0]
    assert info.default_dtypes(device=device)["real floating"] == xp.ones(1).dtype
    assert info.default_dtypes()["indexing"] == xp.argsort([1.0]).dtype
    assert info.dtypes(device=device, kind=("bool", "real floating")) == {
        "bool": xp.bool,
        "float32": xp.float32,
        "float64": xp.float64,
    }
    assert len(info.dtypes()) == 13
    for ask in (info.dtypes, info.default_dtypes):
        with pytest.raises(ae.PlacementError):
            ask(device="GPU:0")


def test_capabilities_are_true(executor):
    capabilities = info.capabilities()
    assert capabilities["boolean indexing"] and capabilities["data-dependent shapes"]
    assert np.ndim(xp.ones((1,) * capabilities["max dimensions"]).resolve()) == capabilities["max dimensions"]
