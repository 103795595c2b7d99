"""Random programs on four devices, against NumPy and against a model of the placement rules."""

import contextlib
import random
from dataclasses import dataclass, field

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.placement import recorded, sends, where
from tests.support.programs import random_program

DEVICES = ["CPU:0", "CPU:1", "GPU:0", "GPU:1"]

cpu_only = ae.op(lambda x, y: x - y, name="cpu_only", infer=lambda x, y: x)
mixed = ae.op(lambda x, y: x * 0.5 + y, name="mixed", infer=lambda x, y: x)
mixed.kernel("GPU", host_memory=["y", "out"])(lambda x, y: x * 0.5 + y)


@dataclass(eq=False)
class Modelled:
    handle: ae.Handle
    array: np.ndarray
    device: str
    memory: str
    pinned: bool
    copies: dict = field(default_factory=dict)


class Model:
    def __init__(self, rng):
        self.rng = rng
        self.values = []
        self.sends = []
        self.ran_on = {}
        self.views = set()  # which need no node on the host
        self.request = None
        self.variable_device = rng.choice(DEVICES)
        self.total = np.zeros((4, 4))
        self.variable = ae.Variable(self.total, device=self.variable_device)

    def place(self, inputs, devices=DEVICES):
        if self.request in devices:  # any other is set aside by soft placement
            return self.request, True
        pinned = {value.device for value in inputs if value.pinned}
        if len(pinned) == 1 and pinned <= set(devices):
            return pinned.pop(), True
        held = {device: sum(value.array.nbytes for value in inputs if value.memory == device) for device in devices}
        return min(devices, key=lambda device: ("CPU" in device, -held[device], DEVICES.index(device))), False

    def bring(self, value, target):
        if value.memory != target and target not in value.copies:
            self.sends.append((value.memory, value.handle.node_id))
            value.copies[target] = Modelled(None, value.array, target, target, True)

    def add(self, handle, array, device, pinned, memory=None):
        self.values.append(Modelled(handle, array, device, memory or device, pinned))
        self.ran_on[handle.node_id] = device

    def source(self):
        array = np.random.default_rng(self.rng.getrandbits(32)).normal(size=(4, 4))
        with ae.device(None):
            self.values.append(Modelled(ae.asarray(array), array, "CPU:0", "CPU:0", False))

    def built_in(self, function, *inputs):
        device, pinned = self.place(inputs)
        for value in inputs:
            self.bring(value, device)
        self.add(function(*(v.handle for v in inputs)), function(*(v.array for v in inputs)), device, pinned)

    def user_op(self, x, y):
        if self.rng.random() < 0.5:
            op, array, (device, pinned) = cpu_only, x.array - y.array, self.place([x, y], DEVICES[:2])
        else:
            op, array, (device, pinned) = mixed, x.array * 0.5 + y.array, self.place([x, y])
        named_memory = "CPU:0" if "GPU" in device else device
        self.bring(x, device)
        self.bring(y, named_memory)
        self.add(op(x.handle, y.handle), array, device, pinned, named_memory)

    def explicit_copy(self, x):
        if self.rng.random() < 0.5:
            handle, target = ae.identity(x.handle), self.request if self.request in DEVICES else "CPU:0"
        else:
            handle = x.handle.to_device(target := self.rng.choice(DEVICES))
        if x.memory == target:
            self.add(handle, x.array, target, True)
        else:
            self.bring(x, target)
            x.copies[target].handle = handle
            self.values.append(x.copies[target])

    def view(self, x):
        self.bring(x, x.device)
        self.add(x.handle.T, x.array.T, x.device, x.pinned)
        self.views.add(self.values[-1].handle.node_id)

    def accumulate(self, x):
        self.bring(x, self.variable_device)
        self.total = np.add(self.total, x.array, out=np.empty((4, 4)))
        self.add(self.variable.assign_add(x.handle), self.total, self.variable_device, True)

    def step(self):
        rng = self.rng
        x, y = (rng.choice([value for value in self.values if value.array.shape == (4, 4)]) for _ in range(2))
        other = rng.choice(self.values)
        with contextlib.ExitStack() as stack:
            self.request = None
            for spec in rng.choices([*DEVICES, None, "GPU", "CPU", "GPU:2"], k=rng.choice([0, 0, 1, 2])):
                stack.enter_context(ae.device(spec))
                bare_type = spec is not None and ":" not in spec
                self.request = f"{spec}:{(self.request or 'CPU:0')[-1]}" if bare_type else spec
            steps = [
                self.source,
                lambda: self.built_in(np.tanh, other),
                lambda: self.built_in(lambda a: a * 0.5, other),
                lambda: self.built_in(np.add, x, other),
                lambda: self.built_in(np.maximum, other, y),
                lambda: self.built_in(np.matmul, x, y),
                lambda: self.built_in(lambda a: a.max(axis=0), x),
                lambda: self.user_op(x, y),
                lambda: self.user_op(x, y),
                lambda: self.explicit_copy(other),
                lambda: self.view(x),
                lambda: self.accumulate(other),
            ]
            rng.choice(steps)()


@pytest.mark.parametrize("execution", ["auto", "queued", "blocking"])
@pytest.mark.parametrize("seed", range(25))
def test_values_devices_and_copies(four_devices, seed, execution):
    four_devices(soft_placement=True, execution=execution)
    model = Model(random.Random(seed))
    model.source()
    with ae.profile() as profile:
        for _ in range(50):
            model.step()
        for value in model.values:
            assert where(value.handle) == (value.device, value.memory)
            np.testing.assert_allclose(value.handle.resolve(), value.array, rtol=1e-9, atol=1e-9)
            if "GPU" in value.memory:
                model.bring(value, "CPU:0")
        ae.sync.drain()
    assert sends(profile) == sorted(model.sends)
    ran_on = {int(stats["timeline_label"].split()[0][1:]): device for device, stats in recorded(profile)}
    ran_on = dict.fromkeys(model.views, "CPU:0") | ran_on
    assert {node_id: ran_on[node_id] for node_id in model.ran_on} == model.ran_on


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(30))
def test_any_dtype_and_op_gives_numpys_values_wherever_it_runs(four_devices, seed):
    four_devices()
    rng = random.Random(seed)
    inputs, steps, expected, _ = random_program(seed, large=False)
    values = [ae.asarray(array, device=rng.choice(DEVICES)) for array in inputs]
    for step in steps:
        with ae.device(rng.choice([*DEVICES, None, None])):
            values.append(step(values))
    for position, handle in enumerate(values):
        assert_same_bits(handle, expected[position], f"value {position}")
