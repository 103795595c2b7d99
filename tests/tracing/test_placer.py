"""Where traced code runs, and what it copies."""

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits

X = np.linspace(1, 2, 100)


@pytest.fixture(autouse=True)
def gpus(use_executor):
    return use_executor([Cpu(2), Emulated(), Emulated()])


def on(handle):
    return handle.device.name.rpartition("device:")[2]


def array_copies(executor):
    """The predicates' copies, of one byte each, do not add up to an array in these tests."""
    ae.sync.drain()
    return executor.stats().copied_bytes // X.nbytes


def repeat(body, state, turns=20):
    return ae.while_loop(lambda s: s[0] < turns, lambda s: (s[0] + 1, body(s[1])), (np.int8(0), state))[1]


def test_scopes_and_explicit_copies_inside_a_function():
    def code(x):
        with ae.device("GPU:1"):
            y = x * 2
        with ae.device("CPU:0"):
            z = y + 1
        return x + 1, y, z, y.to_device("GPU:0") - 1, ae.identity(y)

    x = ae.asarray(X)
    for traced, eager in zip(ae.function(code)(x), code(x), strict=True):
        assert on(traced) == on(eager)
        assert_same_bits(traced, eager.resolve())
    graph = ae.function(code).graph(x)
    assert graph["multiply"].requested_device.endswith("GPU:1") and graph["multiply"].assigned_device.endswith("GPU:1")
    send = graph[graph["multiply"].inputs[0]]
    assert (send.op, send.inputs) == ("_Send", ("x",)) and send.assigned_device.endswith("CPU:0")


def test_a_captured_array_is_copied_once_for_all_calls(gpus):
    weight, x = ae.asarray(X), ae.asarray(X, device="GPU:1")
    f = ae.function(lambda x: x * weight + weight)
    ae.sync.wait(*(f(x) for _ in range(5)))
    assert array_copies(gpus) == 2


def test_loop_state_stays_on_its_device_under_the_explicit_policy(gpus):
    x = ae.asarray(X, device="GPU:1")
    with ae.device_policy("explicit"):
        count, y = ae.while_loop(lambda s: s[0] < 20, lambda s: (s[0] + 1, s[1] + s[0]), (0, x))
    assert on(y) == on(count) == "GPU:1" and array_copies(gpus) == 1
    assert np.allclose(y, X + 190)


@pytest.mark.parametrize("start", [None, "CPU:0", "GPU:0"])
def test_state_moves_once_to_where_the_body_pins_it(gpus, start):
    x = ae.asarray(X, device=start)
    before = array_copies(gpus)
    f = ae.function(lambda x: repeat(lambda x: -ae.device("GPU:1")(np.sqrt)(abs(x)), x))
    y = f(x)
    assert on(y) == "GPU:1" and array_copies(gpus) == before + 1
    graph = f.graph(x)
    assert {graph[name].assigned_device[-5:] for name in ("Merge_1", "absolute", "NextIteration_1")} == {"GPU:1"}
    expected = X
    for _ in range(20):
        expected = -np.sqrt(abs(expected))
    assert_same_bits(y, expected)


def test_state_and_what_the_loop_reads_follow_the_eager_rules_once(gpus):
    y = repeat(lambda x: x + X, X)
    assert on(y) == "GPU:0" and array_copies(gpus) == 2


def test_state_that_swaps_devices_stays_put():
    a, b = ae.asarray(X, device="GPU:0"), ae.asarray(-X, device="GPU:1")
    a, b = repeat(lambda pair: (pair[1] * 2, pair[0] * 2), (a, b), turns=3)
    assert (on(a), on(b)) == ("GPU:0", "GPU:1")
    assert_same_bits(a, -X * 8)
    assert_same_bits(b, X * 8)


@pytest.mark.parametrize("taken", [True, False])
def test_branches_on_two_devices_agree_on_one(taken):
    x = ae.asarray(X, device="GPU:0")
    y = ae.cond(x.all() == taken, ae.device("GPU:1")(np.negative), np.square, x)
    assert on(y) == "GPU:1"
    assert_same_bits(y + 1, (-X if taken else X**2) + 1)


def test_a_scalar_in_a_branch_is_never_refused():
    with ae.device_policy("explicit"):
        y = ae.cond(True, lambda x: 0.0, np.sum, ae.asarray(X, device="GPU:1"))
    assert (on(y), y.item()) == ("GPU:1", 0)


@pytest.mark.parametrize(
    "code",
    [
        lambda x: ae.device("GPU:1")(lambda: -x)(),
        lambda x: ae.cond(True, lambda x: x.to_device("GPU:1"), np.square, x),
        lambda x: ae.while_loop(lambda x: False, lambda x: x.to_device("GPU:1"), x),
    ],
)
def test_copies_obey_the_policy_at_every_call(code):
    f, x = ae.function(code), ae.asarray(X, device="GPU:0")
    f(x)
    with ae.device_policy("explicit"), pytest.raises(ae.PlacementError, match="is on GPU:0"):
        f(x)
    for _ in range(2):
        with ae.device_policy("warn"), pytest.warns(ae.PlacementWarning) as caught:
            f(x)
        assert [(item.filename, item.lineno) for item in caught] == [(__file__, code.__code__.co_firstlineno)]


def test_a_variable_keeps_its_ops_on_its_device(gpus):
    total = ae.Variable(X, device="GPU:1")
    repeat(lambda x: (total.assign_add(x), x)[1], ae.asarray(X, device="GPU:1"), turns=3)
    assert array_copies(gpus) == 2
    assert_same_bits(total.read(), X + X + X + X)


def test_soft_placement_sets_a_request_aside(use_executor):
    f = ae.function(lambda x: x.to_device("TPU:0") + 1)
    with pytest.raises(ae.PlacementError, match="no such device"):
        f(X)
    use_executor(soft_placement=True)
    assert_same_bits(f(X), X + 1)


def test_a_profile_shows_the_ops_and_copies_inside():
    def code(x):
        return np.tanh(x).sum()

    f = ae.function(code)
    f(X).resolve()
    with ae.profile() as profile:
        ae.sync.wait(f(X))
    stats = profile.run_metadata()["step_stats"]["dev_stats"]
    names = [[node["node_name"] for node in device["node_stats"]] for device in stats]
    assert names == [["code", "_Send"], ["tanh", "sum"], []]
    assert f"{__file__}:{code.__code__.co_firstlineno + 1}" in str(profile)
