import inspect

import numpy as np
import pytest

import asyncexec as ae
from tests.support.placement import conformance_cases, sends, where

DTYPES = {"resource": ae.resource, "string": np.dtypes.StringDType()}


@pytest.mark.parametrize("case", conformance_cases("memory_types"), ids=lambda case: case["name"])
def test_memory_types_conform(case):
    def kernel(*inputs): ...

    kernel.__signature__ = inspect.Signature(
        [inspect.Parameter(entry["name"], inspect.Parameter.POSITIONAL_ONLY) for entry in case["inputs"]]
    )
    op = ae.op(kernel, outputs=[entry["name"] for entry in case["outputs"]])
    if case["expected"] == "error":
        with pytest.raises(ValueError, match="nope"):
            op.kernel(case["device_type"], host_memory=case["host_memory"])
        return
    if case["host_memory"] is not None:
        op.kernel(case["device_type"], host_memory=case["host_memory"])(kernel)
    dtypes = {e["name"]: [DTYPES.get(name, name) for name in e["dtypes"]] for e in case["inputs"] + case["outputs"]}
    found = op.memory_types(
        case["device_type"], dtypes, input_hostmem=case["input_hostmem"], output_hostmem=case["output_hostmem"]
    )
    assert found == tuple([ae.MemoryType[name.upper()] for name in names] for names in case["expected"].values())


@pytest.mark.parametrize("dtype", [str, bytes, "U4", "S4", "T", np.dtypes.StringDType, np.dtypes.StringDType()])
def test_every_spelling_of_text_is_on_the_host(dtype):
    found = ae.op(lambda x: x).memory_types("CPU", {"x": dtype, "out": "i4"})
    assert found == ([ae.MemoryType.HOST], [ae.MemoryType.DEVICE])


def test_every_name_needs_its_dtype():
    with pytest.raises(ValueError, match=r"\['x', 'out'\]"):
        ae.op(lambda x: x).memory_types("GPU", {"x": "f4"})


def gpu_op(kernel, host_memory=(), **options):
    op = ae.op(kernel, **options)
    op.kernel("GPU", host_memory=host_memory)(kernel)
    return op


def test_host_memory_inputs_decide_the_real_copies(four_devices):
    four_devices()
    scale = gpu_op(lambda x, factors: x * sum(factors), ["factors"], infer=lambda x, factors: x)
    x, near, far = ae.asarray([1.0]), ae.asarray([2.0]), ae.asarray([3.0], device="GPU:1")
    with ae.profile() as profile, ae.device("GPU:0"):
        y = scale(x, [near, far])
        ae.sync.wait(y)
    assert sends(profile) == [("CPU:0", x.node_id), ("GPU:1", far.node_id)]
    assert y.tolist() == [5]


def test_the_policy_judges_a_copy_to_host_memory(four_devices):
    four_devices(policy="explicit")
    scale = gpu_op(lambda x, factor: x * factor, ["factor"], infer=lambda x, factor: x)
    x = ae.asarray([3.0], device="GPU:0")
    assert scale(x, np.array([2.0])).tolist() == [6]
    with pytest.raises(ae.PlacementError, match=r"expects this input on CPU:0, but input 1 .* is on GPU:0"):
        scale(x, x)


def test_host_memory_outputs_decide_the_real_copies(four_devices):
    four_devices()
    split = gpu_op(lambda x: (x + 1, x + 2), ["b"], outputs=("a", "b"), infer=lambda x: (x, x))
    a, b = split(ae.asarray([1.0], device="GPU:1"))
    assert (where(a), where(b)) == (("GPU:1", "GPU:1"), ("GPU:1", "CPU:0"))
    with ae.profile() as profile:
        assert b.tolist() == [3]
        assert sends(profile) == []
        total = a + b
        ae.sync.wait(total)
    assert sends(profile) == [("CPU:0", b.node_id)]
    assert (total.tolist(), b[::-1].tolist(), where(b.to_device("GPU:1"))) == ([5], [3], ("GPU:1", "GPU:1"))


@pytest.mark.parametrize("dtype", ["U2", "S2", "T"])
def test_text_stays_on_the_host_in_lists_too(four_devices, dtype):
    executor = four_devices(policy="explicit")
    reverse = gpu_op(lambda items: [item[::-1] for item in items], infer=lambda items: items)
    words = np.array(["ab", "cd"], dtype)
    numbers, text = reverse([ae.asarray([1, 2], device="GPU:0"), words])
    assert (where(numbers), where(text)) == (("GPU:0", "GPU:0"), ("GPU:0", "CPU:0"))
    assert text.tolist() == words[::-1].tolist()
    assert executor.stats().copies == 1
    assert numbers.tolist() == [2, 1]


def test_int32_is_in_device_memory_where_there_is_a_kernel(four_devices):
    four_devices()
    x = ae.asarray(np.ones(2, "i4"), device="GPU:0")
    assert where(x) == where(x + 1) == where(gpu_op(lambda x: x, infer=lambda x: x)(x)) == ("GPU:0", "GPU:0")


def test_a_resources_value_stays_on_its_device(four_devices):
    executor = four_devices(policy="explicit")
    v = ae.Variable([2.0], device="GPU:1")
    doubled = gpu_op(lambda v: v * 2, ["v"], infer=lambda v: v)(v)
    ae.sync.wait(doubled)
    assert (executor.stats().copies, doubled.tolist()) == (1, [4])
