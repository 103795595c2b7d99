import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.placement import short, where

cpu_only = ae.op(lambda *xs: sum(xs), name="cpu_only", infer=lambda *xs: xs[0])


def on(device, size=4):
    return ae.asarray(np.ones(size), device=device)


def anywhere(*inputs):
    add = ae.op(lambda *xs: sum(xs), name="anywhere", infer=lambda *xs: xs[0])
    add.kernel("GPU")(lambda *xs: sum(xs))
    return add(*inputs)


def test_a_resource_beats_the_request(four_devices):
    four_devices()
    v = ae.Variable(np.ones(4), device="GPU:1")
    with ae.device("CPU:7"):
        results = [v.read(), v.assign_add(1), anywhere(np.ones(4), v)]
    assert [short(result.device) for result in results] == ["GPU:1"] * 3
    assert results[-1].tolist() == [3] * 4
    with ae.device("CPU:1"):
        assert short((v + 1).device) == "CPU:1"  # a built-in op is given what read() gives


@pytest.mark.parametrize("soft", [False, True])
def test_resources_that_leave_no_device(four_devices, soft):
    four_devices(soft_placement=soft)
    v, w = ae.Variable([1.0], device="GPU:0"), ae.Variable([1.0], device="GPU:1")
    with pytest.raises(ae.PlacementError, match="variables on GPU:0 and on GPU:1"):
        anywhere([v, w])
    with pytest.raises(ae.PlacementError, match=r"cpu_only must run on GPU:0.*no kernel"):
        cpu_only(v)


def test_a_request_that_cannot_be_met_lists_what_exists(four_devices):
    four_devices()
    x = ae.asarray([1.0])
    with ae.device("GPU:0"), pytest.raises(ae.PlacementError, match=r"CPU:0, CPU:1, GPU:0 \(no kernel\), GPU:1"):
        cpu_only(x)
    for copy in (lambda: x.to_device("GPU:2"), lambda: on("GPU:2"), lambda: ae.Variable(x, device="GPU:2")):
        with pytest.raises(ae.PlacementError, match="GPU:2, but there is no such device"):
            copy()


def test_soft_placement_ignores_such_a_request(four_devices):
    four_devices(soft_placement=True)
    pinned = on("CPU:1")
    with ae.device("GPU:0"):
        assert short(cpu_only(pinned).device) == "CPU:1"
        assert short((pinned + 1).device) == "GPU:0"
    with ae.device("TPU:0"):
        loose = ae.asarray([1.0])
        results = [loose, loose + 1, pinned + 1, ae.identity(pinned), pinned.to_device("TPU:0")]
    assert [short(result.device) for result in results] == ["CPU:0", "GPU:0", "CPU:1", "CPU:0", "CPU:1"]


@pytest.mark.parametrize("device", ["CPU:0", "CPU:1", "GPU:1"])
def test_pinning_spreads(four_devices, device):
    four_devices()
    large_and_loose = ae.asarray(np.ones((100, 4))) + 1
    assert short(large_and_loose.device) == "GPU:0"
    assert short(np.tanh(on(device) + large_and_loose).device) == device


def test_inputs_that_disagree_go_to_the_accelerator_with_most_of_their_bytes(four_devices):
    four_devices()
    assert short((on("CPU:0", (99, 4)) + on("CPU:1")).device) == "GPU:0"
    assert short((on("CPU:0", (99, 4)) + on("GPU:1")).device) == "GPU:1"
    assert short((on("GPU:1") + on("GPU:0")).device) == "GPU:0"
    unpinned = on("GPU:0") + on("GPU:1", (2, 4))
    assert short(unpinned.device) == "GPU:1"
    assert short((unpinned + on("CPU:1")).device) == "CPU:1"


def test_an_unknown_size_counts_as_zero(four_devices):
    four_devices()
    large = on("GPU:0", 1000)
    assert short((large[large > 0] + on("GPU:1", 1)).device) == "GPU:1"


def test_without_a_kernel_on_the_pinned_device_the_bytes_decide(four_devices):
    four_devices()
    assert short(cpu_only(on("GPU:0")).device) == "CPU:0"
    assert short(cpu_only(on("GPU:0"), on("CPU:1")).device) == "CPU:1"


def test_with_one_device_all_runs_on_the_host(use_executor):
    use_executor([Cpu(1)], policy="explicit")
    assert where(ae.asarray([1.0]) + np.ones(1)) == ("CPU:0", "CPU:0")


def test_views_and_writes_stay_with_their_base(four_devices):
    four_devices()
    x = ae.asarray(np.zeros((2, 2)), device="GPU:1")
    other = on("GPU:0", 2)
    with ae.device("CPU:1"):
        row = x.T[0]
        row += other
    assert [short(h.device) for h in (x, row)] == ["GPU:1", "GPU:1"]
    assert x.tolist() == [[1, 0], [1, 0]]
    assert short(ae.asarray(np.ones((2, 2))).T.device) == "CPU:0"


def test_an_op_follows_an_input_of_unknown_dtype(four_devices):
    four_devices()
    with ae.device("GPU:1"):
        text = ae.submit(lambda: np.array(["a"]))
    joined = text + text
    assert (short(text.device), short(joined.device), joined.tolist()) == ("CPU:0", "CPU:0", ["aa"])


def test_asarray_and_identity(four_devices):
    four_devices()
    x = ae.asarray([1.0])
    assert short(x.device) == "CPU:0"
    with ae.device("GPU:1"):
        y, z = ae.asarray([1.0]), ae.identity(x)
        assert ae.asarray(y) is y
    assert [short((h + 1).device) for h in (y, z, ae.identity(y), ae.identity(x))] == ["GPU:1"] * 2 + ["CPU:0"] * 2


@pytest.mark.parametrize("dtype", ["U3", "S3", "T", "M8[s]"])
def test_what_an_accelerator_cannot_compute_runs_on_the_host(four_devices, dtype):
    four_devices()
    x = ae.asarray(np.array(["201", "199"]).astype(dtype))
    assert where(np.sort(x)) == ("CPU:0", "CPU:0")


def test_text_that_belongs_to_an_accelerator_can_be_viewed_and_written(four_devices):
    four_devices(policy="explicit")
    text = ae.asarray(["a", "b"], device="GPU:0")
    assert where(text) == ("GPU:0", "CPU:0")
    backwards = text[::-1]
    backwards[0] = "c"
    assert (text.tolist(), (backwards + text).tolist()) == (["a", "c"], ["ca", "ac"])
