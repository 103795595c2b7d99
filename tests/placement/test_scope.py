import asyncio
import contextlib
import contextvars
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.placement import LOCAL, conformance_cases, short


@pytest.mark.parametrize("case", conformance_cases("device_scopes"), ids=lambda case: str(case["scopes"]))
def test_scopes_conform(use_executor, case):
    use_executor([Cpu(1), Cpu(1), Cpu(1)])
    x = ae.asarray([1.0, 2.0])
    with contextlib.ExitStack() as stack:

        def enter():
            for spec in case["scopes"]:
                stack.enter_context(ae.device(spec))

        if case.get("error_at") == "scope entry":
            with pytest.raises(ValueError, match="not a device name"):
                enter()
        elif case.get("error_at") == "op":
            enter()
            assert ae.current_device() == case["device_name"]
            with pytest.raises(ae.PlacementError, match=r"no such device. The devices are: CPU:0, CPU:1, CPU:2"):
                x + x
        else:
            enter()
            assert ae.current_device() == case["device_name"]
            y = x + x
            assert (y.device.name, y.tolist()) == (case["result_device"], [2, 4])
    assert ae.current_device() == ""


def test_scopes_end_on_an_exception(executor):
    with ae.device("GPU:1"), ae.device_policy("warn"):
        with pytest.raises(KeyError), ae.device("CPU"), ae.device_policy("explicit"):
            raise KeyError
        assert (ae.current_device(), ae.current_policy()) == (LOCAL + "GPU:1", ae.DevicePolicy.WARN)


async def test_a_task_inherits_its_parents_scopes_and_then_has_its_own(four_devices):
    four_devices()
    both_inside = asyncio.Barrier(2)

    async def place(index):
        with ae.device(f"/task:0/GPU:{index}" if index else "/task:0"):
            await both_inside.wait()
            return short((ae.asarray([1]) + 1).device), ae.current_policy().name

    with ae.device("GPU:0"), ae.device_policy("silent_for_int32"):
        tasks = [asyncio.create_task(place(index)) for index in (0, 1)]
    assert await asyncio.gather(*tasks) == [("GPU:0", "SILENT_FOR_INT32"), ("GPU:1", "SILENT_FOR_INT32")]


def test_a_thread_has_its_own_scopes(executor):
    with ae.device("GPU:0"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(contextvars.Context().run, ae.current_device).result() == ""


def test_an_op_keeps_the_scopes_of_its_call(four_devices, stall):
    four_devices()
    x = stall(np.ones(3))
    with ae.device("GPU:1"):
        y = x + 1
    with ae.device("CPU:1"), ae.device_policy("explicit"):
        stall.release()
        assert (short(y.device), y.tolist()) == ("GPU:1", [2, 2, 2])
