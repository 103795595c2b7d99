import numpy as np
import pytest

import asyncexec as ae
from asyncexec import DeviceSpec
from asyncexec.devices import Cpu, Emulated
from tests.support.placement import LOCAL, conformance_cases

FIELDS = ("job", "replica", "task", "device_type", "device_index")


@pytest.mark.parametrize("case", conformance_cases("device_specs"), ids=lambda case: repr(case["text"]))
def test_parsing_conforms(case):
    if case.get("error"):
        with pytest.raises(ValueError, match="not a device name"):
            DeviceSpec.from_string(case["text"])
        return
    spec = DeviceSpec.from_string(case["text"])
    assert spec.to_string() == case["canonical"]
    assert [getattr(spec, field) for field in FIELDS] == [case[field] for field in FIELDS]
    assert DeviceSpec.from_string(case["canonical"]) == spec


@pytest.mark.parametrize("case", conformance_cases("device_merges"), ids=str)
def test_merging_conforms(case):
    outer = DeviceSpec.from_string(case["outer"])
    assert outer.merge(DeviceSpec.from_string(case["inner"])).to_string() == case["merged"]
    assert outer.merge(case["inner"]).to_string() == case["merged"]


@pytest.mark.parametrize(
    "text",
    [
        *("cpu:-1", "cpu:+1", "cpu: 1", "cpu:1 ", "cpu:1\n", "cpu:1_0", "cpu:\u0661", "/task:-1", "/replica:-2"),
        *("/job:", "/device:", "/device::0", "/job:a/job:b", "/task:1/task:1", "/replica:0/replica:1", "gpu/gpu"),
    ],
)
def test_mistakes_that_tensorflow_lets_through_are_refused(text):
    with pytest.raises(ValueError, match="not a device name"):
        DeviceSpec.from_string(text)


@pytest.mark.parametrize(
    ("text", "hint"), [("cuda:1", "'GPU:1'"), ("cuda", "'GPU:0'"), ("NPU:2", "'/device:NPU:2'"), ("junk", "'CPU:0'")]
)
def test_hints(text, hint):
    with pytest.raises(ValueError, match=hint):
        DeviceSpec.from_string(text)


@pytest.mark.parametrize(
    "fields",
    [{"job": "a/b"}, {"job": 3}, {"task": -1}, {"replica": 1.5}, {"device_index": True}, {"device_type": "G:0"}],
    ids=str,
)
def test_the_constructor_refuses_what_has_no_name(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        DeviceSpec(**fields)


def test_the_constructor_normalises():
    assert DeviceSpec(device_type="gpu", device_index=np.int64(1)) == DeviceSpec.from_string("GPU:1")


@pytest.mark.parametrize("wrong", [0, b"cpu:0", Cpu()])
def test_other_types_are_no_devices(wrong):
    with pytest.raises(TypeError, match="GPU:0"), ae.device(wrong):
        pass
    with pytest.raises(TypeError, match="GPU:0"):
        DeviceSpec.from_string(wrong)


def test_devices_count_per_type_and_can_be_named_three_ways(use_executor):
    devices = use_executor([Emulated(), Emulated("NPU"), Cpu(1), Emulated("gpu"), Cpu(1)]).devices
    assert [str(device) for device in devices] == [LOCAL + n for n in ("CPU:0", "GPU:0", "NPU:0", "GPU:1", "CPU:1")]
    gpu = devices[3]
    assert (gpu.name, gpu.device_type, gpu.index) == (LOCAL + "GPU:1", "GPU", 1)
    for name in (gpu, "gpu:1", DeviceSpec(device_type="GPU", device_index=1)):
        assert ae.asarray([1], device=name).device == ae.asarray([1]).to_device(name).device == gpu
        with ae.device(name):
            assert ae.identity([1]).device == ae.Variable([1]).device == gpu
