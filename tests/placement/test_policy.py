import inspect
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.placement import conformance_cases, short, where


@pytest.mark.parametrize("chosen_by", ["executor", "scope"])
@pytest.mark.parametrize("case", conformance_cases("policies"), ids=lambda case: "-".join(list(case.values())[:4]))
def test_policies_conform(use_executor, case, chosen_by):
    policy = case["policy"]
    other = "silent" if policy == "explicit" else "explicit"
    executor = use_executor([Cpu(1), Cpu(1)], policy=policy if chosen_by == "executor" else other)
    array = np.array(["a", "b"]) if case["dtype"] == "string" else np.array([0, 1], case["dtype"])
    x = ae.asarray(array, device=case["input_device"])
    ae.sync.wait(x)
    before = executor.stats().copies

    def call():
        with ae.device(case["op_device"]):
            if chosen_by == "executor":
                return x + x
            with ae.device_policy(policy):
                return x + x

    if case["outcome"] == "raise":
        with pytest.raises(ae.PlacementError, match=policy.upper()):
            call()
        assert executor.stats().copies == before
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        y = call()
    np.testing.assert_array_equal(y.resolve(), array + array)
    assert where(y) == (case["result_device"], case["result_backing_device"])
    assert {w.category for w in caught} == ({ae.PlacementWarning} if case["outcome"] == "warn_and_copy" else set())
    assert executor.stats().copies - before == (case["outcome"] != "no_copy")


def test_names_and_numbers(executor):
    assert {p.name: int(p) for p in ae.DevicePolicy} == {"EXPLICIT": 0, "WARN": 1, "SILENT": 2, "SILENT_FOR_INT32": 3}
    assert ae.current_policy() is ae.DevicePolicy.SILENT
    with ae.device_policy("Silent_For_Int32"):
        assert ae.current_policy() is ae.DevicePolicy.SILENT_FOR_INT32
    for wrong in ("loud", 7, None):
        with pytest.raises(ValueError, match="'explicit', 'warn', 'silent', 'silent_for_int32'"):
            ae.device_policy(wrong)


def test_a_silent_thread_multiplies_while_its_neighbour_is_refused(use_executor):
    use_executor([Emulated()], policy="explicit")
    host, gpu = ae.asarray(np.eye(2) * 2), ae.asarray(np.ones((2, 2)), device="GPU:0")
    meeting = threading.Barrier(2, timeout=30)

    def silent():
        with ae.device_policy("silent"):
            product = host @ gpu
            meeting.wait()
            meeting.wait()
            return product

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(silent)
        meeting.wait()
        with pytest.raises(ae.PlacementError) as refusal:  # though the plan is cached and the copy is kept
            host @ gpu
        meeting.wait()
    assert future.result().tolist() == [[2, 2], [2, 2]]
    assert str(refusal.value) == (
        "matmul runs on GPU:0, but input 0 (float64[2, 2]) is on CPU:0 and the device policy is EXPLICIT.\n"
        'Copy it with x.to_device("GPU:0"), or allow copies with ae.device_policy("silent").'
    )


def test_a_warning_names_the_users_line_at_every_call(four_devices):
    four_devices(policy="warn")
    host, gpu = ae.asarray([1.0]), ae.asarray([1.0], device="GPU:1")
    for _ in range(2):
        with pytest.warns(ae.PlacementWarning, match="add runs on GPU:1, but input 1 .* is on CPU:0") as caught:
            _, line = np.add(gpu, host), inspect.currentframe().f_lineno
        assert [(w.filename, w.lineno) for w in caught] == [(__file__, line)]


@pytest.mark.filterwarnings("error")
def test_a_warning_made_an_error_enqueues_nothing(four_devices):
    executor = four_devices(policy="warn")
    with pytest.raises(ae.PlacementWarning):
        ae.asarray([1.0]) + 1
    assert executor.stats().submitted == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("policy", list(ae.DevicePolicy))
def test_no_policy_refuses_explicit_copies_waits_or_scalars(four_devices, policy):
    four_devices(policy=policy)
    x = ae.asarray(np.arange(3.0), device="GPU:0")
    x = (x * 2 + np.float32(1)).to_device("GPU:1")
    x[0] = 7
    x += 1
    with ae.device("CPU:1"):
        x = ae.identity(x[::-1])
    x = ae.asarray(x, device="GPU:0", dtype="f4")
    assert (short(x.device), x.tolist(), float(x.sum())) == ("GPU:0", [6, 4, 8], 18)
    assert ae.identity(x).tolist() == [6, 4, 8]


@pytest.mark.parametrize("array", [np.ones(3), np.array(1.0), [1.0, 2.0, 3.0]], ids=repr)
def test_a_numpy_array_operand_is_judged_as_a_host_input(four_devices, array):
    four_devices(policy="explicit")
    x = ae.asarray(np.ones(3), device="GPU:0")
    with pytest.raises(ae.PlacementError, match="input 1"):
        x + array
    with pytest.raises(ae.PlacementError, match="is on CPU:0"):
        x[...] = array
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("dtype", "allowed"), [("<i4", True), (">i4", True), ("u4", False), ("f4", False)])
def test_silent_for_int32(four_devices, dtype, allowed):
    four_devices(policy="silent_for_int32")
    x = ae.asarray(np.ones(2, dtype))
    if allowed:
        assert (x + 1).tolist() == [2, 2]
    else:
        with pytest.raises(ae.PlacementError, match="SILENT_FOR_INT32"):
            x + 1
