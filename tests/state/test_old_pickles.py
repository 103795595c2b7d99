"""Pickles that a release wrote load in every later one."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.processes import run_script


def load(name):
    return pickle.loads((Path(__file__).parent / name).read_bytes())


def test_a_handle_of_version_0_1_loads(executor):
    handle = load("handle_0_1.pickle")
    assert type(handle) is ae.Handle
    assert_same_bits(handle, np.arange(6, dtype="f4").reshape(2, 3).T)


def test_a_variable_of_version_0_1_loads(executor):
    variable = load("variable_0_1.pickle")
    assert type(variable) is ae.Variable
    assert_same_bits(variable.assign_add(1), np.array([2, 3, 4], "i2"))


def graph_of(graph):
    return [(node.name, node.op, node.inputs, node.assigned_device) for node in graph]


def works_as_a_device(backend):
    with ae.Executor([backend]) as executor, ae.device(executor.devices[-1]):
        return (ae.asarray([1]) + 1).tolist() == [2]


X = np.arange(6.0).reshape(2, 3)
# For each kind of object that a release could pickle: whether what was loaded is what was stored.
CHECKS = {
    "handle": lambda item: type(item) is ae.Handle and item.tolist() == (X + 1).tolist(),
    "view": lambda item: item.tolist() == X.T[1:].tolist(),
    "scalar": lambda item: item.item() == 15,
    "text": lambda item: item.tolist() == ["a", "bc"],
    "variable": lambda item: item.assign_add(1).tolist() == [2.5, 3.5],
    "device": lambda item: item == ae.current_executor().devices[0],
    "spec": lambda item: item == ae.DeviceSpec.from_string("GPU:1"),
    "policy": lambda item: item is ae.DevicePolicy.WARN,
    "array_spec": lambda item: item == ae.ArraySpec((2,), np.dtype("f4")),
    "graph": lambda item: graph_of(item) == [("x", "Placeholder", (), "GPU:0"), ("y", "Neg", ("x",), "")],
    "function": lambda item: item(X).tolist() == (-X).tolist(),
    "error": lambda item: type(item) is ae.PlacementError and item.args == ("x",),
    "cpu": works_as_a_device,
    "emulated": works_as_a_device,
    "submit": lambda item: item is ae.submit,
    "xp_sin": lambda item: item is ae.array_api.sin,
    "xp_sum": lambda item: item is ae.array_api.sum,
    "xp_inv": lambda item: item is ae.array_api.linalg.inv,
    "xp_asarray": lambda item: item is ae.array_api.asarray,
    "ufunc": lambda item: item == ae.numpy.tanh and type(item(X)) is ae.Handle,
    "np_sum": lambda item: item is ae.numpy.sum,
    "np_inv": lambda item: item is ae.numpy.linalg.inv,
    "rand": lambda item: item is ae.numpy.random.rand,
    "generator": lambda item: item.random(2).tolist() == np.random.default_rng(7).random(5)[3:].tolist(),
    "ndarray": lambda item: item is ae.numpy.ndarray,
    "r_": lambda item: item[1, 2].tolist() == [1, 2],
    "isscalar": lambda item: item is ae.numpy.isscalar,
}
# Each holds a dict of pickles. The first release's name private modules, and the second's arrays only public ones.
RELEASES = ["objects_3669cdf.pickle", "objects_59eb2f0.pickle"]


@pytest.mark.parametrize(("release", "kind"), [(release, kind) for release in RELEASES for kind in load(release)])
def test_every_kind_of_object_loads_whole(executor, release, kind):
    assert CHECKS[kind](pickle.loads(load(release)[kind]))


@pytest.mark.parametrize("release", RELEASES)
def test_a_fresh_process_loads_them(release):
    script = f"""
        import pickle
        stored = pickle.load(open({str(Path(__file__).with_name(release))!r}, "rb"))
        print([type(pickle.loads(data)).__name__ for data in stored.values()][:5])
    """
    assert run_script(script).stdout == "['Handle', 'Handle', 'Handle', 'Handle', 'Variable']\n"


def test_new_pickles_name_only_public_paths(executor):
    for item in (ae.asarray([1.0]), ae.Variable([1.0])):
        assert b"asyncexec._" not in pickle.dumps(item)
