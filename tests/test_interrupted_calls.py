"""A signal handler's exception comes out of whatever call it interrupts, which happens whole or not at all."""

import asyncio
import contextlib
import copy
import pickle
import signal
from types import SimpleNamespace

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp
from asyncexec._base.ndarrays import COMPILED
from asyncexec._placement.scope import current_scope, set_scope
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import check_invariants
from tests.support.harness import Alarm, isolated, on_linux, raise_alarm
from tests.support.interruptions import Interrupted, both_kinds, each_point
from tests.support.marks import FREE_THREADED

# The sizes of ops that run at once, that are deferred, and that are queued.
SMALL, MEDIUM, LARGE = 6, 20_000, 300_000
identity = ae.op(lambda x: x, infer=lambda x: x, pure=True)


@pytest.fixture(autouse=True)
def own_scope():
    """Uncompiled, a signal that lands as a ``with`` block ends can leave its scope in force."""
    scope = current_scope()
    yield
    set_scope(scope)


def in_group(s):
    with ae.group(1):
        s.b += s.a


def in_cancelled_group(s):
    with contextlib.suppress(KeyError), ae.group():
        s.b += s.a
        raise KeyError


# Each takes arrays or handles ``s.a`` and ``s.b``, and makes at most one write, to ``s.b``.
STATEMENTS = {
    "add": lambda s: s.a + s.b,
    "formula": lambda s: np.sqrt(s.a * 2 + 1) - s.b,
    "sum": lambda s: float((s.a * 2).sum()),
    "sort": lambda s: np.sort(s.a),
    "mask": lambda s: s.a[s.a > 2].shape,
    "views": lambda s: s.a[1:][::2].reshape(-1, 1).T + 0,
    "element": lambda s: s.a[2] + s.b[3],
    "list": lambda s: np.stack([s.a, s.b]),
    "copy": lambda s: copy.copy(s.a),
    "update": lambda s: s.b.__iadd__(s.a),
    "update by a formula": lambda s: s.b.__iadd__(s.a * 2 - 1),
    "update of a view": lambda s: s.b[1:].__imul__(s.b[:-1]),
    "assignment": lambda s: s.b.__setitem__(slice(1, None), s.a[:-1] * 3),
    "whole assignment": lambda s: s.b.__setitem__(..., s.a),
    "one element": lambda s: s.b.__setitem__(2, 9),
    "masked assignment": lambda s: s.b.__setitem__(s.a > 2, 9),
    "out": lambda s: np.multiply(s.a, 2, out=s.b),
    "sort in place": lambda s: s.b.sort(),
    "export": lambda s: np.asarray(s.b).sum(),
    "pickle": lambda s: pickle.loads(pickle.dumps(s.a)),
    "group": in_group,
    "cancelled group": in_cancelled_group,
}


def fresh_arrays(size):
    return SimpleNamespace(a=np.arange(size) % 7.0, b=np.arange(size, 0, -1) % 5 + 1.0)


def check_each_point(statement, size, error_type, prepare):
    before, after = fresh_arrays(size), fresh_arrays(size)
    result = statement(after)
    for point in each_point(error_type):
        s = SimpleNamespace(a=prepare(before.a), b=prepare(before.b))
        part, earlier = s.b[1:], s.b * 2
        with point:
            statement(s)
        assert (s.a.resolve(30) == before.a).all(), point
        found = s.b.resolve(30)
        assert (found == before.b).all() or (found == after.b).all(), point
        assert (part.resolve(30) == found[1:]).all() and (earlier.resolve(30) == before.b * 2).all(), point
        s.b[...] = before.b
        assert np.array_equal(statement(s), result) and (s.b.resolve(30) == after.b).all(), point
    check_invariants(ae.current_executor())


@pytest.mark.parametrize("statement", STATEMENTS.values(), ids=STATEMENTS)
@pytest.mark.parametrize(
    ("size", "error_type"), [(SMALL, Interrupted), (SMALL, KeyboardInterrupt), (MEDIUM, Interrupted)]
)
def test_ops_and_writes_on_ready_arrays(executor, statement, size, error_type):
    check_each_point(statement, size, error_type, ae.asarray)


@pytest.mark.parametrize("statement", STATEMENTS.values(), ids=STATEMENTS)
def test_ops_and_writes_on_pending_arrays(executor, statement):
    check_each_point(statement, SMALL, Interrupted, identity)


@pytest.mark.parametrize("name", ["formula", "update by a formula", "assignment"])
def test_ops_and_writes_that_fuse(executor, name):
    check_each_point(STATEMENTS[name], LARGE, Interrupted, ae.asarray)


@pytest.mark.parametrize("name", ["add", "views", "update", "assignment"])
def test_ops_and_writes_on_a_device(use_executor, name):
    use_executor([Cpu(1), Emulated()])
    check_each_point(STATEMENTS[name], SMALL, Interrupted, lambda array: ae.asarray(array).to_device("GPU:0"))


UPDATES = {
    "assign": (lambda v: v.assign(3), [3, 3]),
    "assign_add": (lambda v: v.assign_add(np.ones(2)), [2, 2]),
    "assign_at": (lambda v: v.assign_at(0, 5), [5, 1]),
    "assign_add_at": (lambda v: v.assign_add_at([0, 0], 1), [3, 1]),
    "traced": (ae.function(lambda v: v.assign_add(1)), [2, 2]),
}


@both_kinds
@pytest.mark.parametrize("prepare", [np.copy, identity], ids=["ready", "pending"])
@pytest.mark.parametrize(("update", "after"), UPDATES.values(), ids=UPDATES)
def test_assignments_to_a_variable(executor, error_type, prepare, update, after):
    for point in each_point(error_type):
        variable = ae.Variable(prepare(np.ones(2)))
        with point:
            update(variable)
        found = variable.read().resolve(30).tolist()
        assert found in ([1, 1], after), point
        assert variable.assign_add(1).resolve(30).tolist() == [item + 1 for item in found], point


@both_kinds
def test_a_draw(executor, error_type):
    expected = np.random.default_rng(0).normal(size=4)
    for point in each_point(error_type):
        generator = xnp.random.default_rng(0)
        with point:
            generator.normal(identity(np.zeros(2)))
        assert generator.normal(size=2).tolist() in (expected[:2].tolist(), expected[2:].tolist()), point


@both_kinds
@pytest.mark.parametrize(
    "call",
    [
        lambda x: ae.submit(np.copy, x).resolve(),
        lambda x: identity(x).future().result(),
        lambda x: ae.sync.gather(identity(x), x)[0],
        lambda x: (ae.sync.drain(), x)[1],
        lambda x: (ae.current_executor().stats(), identity(x).cancel(), x)[2],
    ],
    ids=["submit", "future", "gather", "drain", "cancel"],
)
def test_waits(executor, error_type, call):
    x = ae.asarray(np.ones(2))
    for point in each_point(error_type):
        with point:
            call(x)
        assert identity(x).future().result(30).tolist() == call(x).tolist() == [1, 1], point
    check_invariants(executor)


@pytest.mark.skipif(FREE_THREADED or not COMPILED, reason="only compiled code has no point between a block and its end")
def test_a_group_leaves_no_scope_behind(executor, stall):
    source = stall()
    for point in each_point(KeyboardInterrupt):
        with point, ae.group(7):
            pass
        later = source + 1
        assert later._current().cell.node.group is None, point


@both_kinds
def test_save_leaves_one_whole_file_or_the_other(executor, tmp_path, error_type):
    path, variables = tmp_path / "model.npz", {"a": ae.Variable(0), "b": ae.Variable(0)}
    ae.sync.save(path, variables)
    for number, point in enumerate(each_point(error_type), 1):
        for variable in variables.values():
            variable.assign(number)
        with point:
            ae.sync.save(path, variables)
        with np.load(path) as file:
            assert file["a"] == file["b"] <= number, point
    asyncio.run(ae.restore(path, variables))
    assert int(variables["a"]) == number


@both_kinds
def test_restore_assigns_all_the_variables_or_none(executor, tmp_path, error_type):
    np.savez(tmp_path / "model.npz", a=1, b=1)
    for point in each_point(error_type):
        variables = {"a": ae.Variable(0), "b": ae.Variable(0)}
        with point:
            ae.sync.restore(tmp_path / "model.npz", variables)
        assert int(variables["a"]) == int(variables["b"]), point


@on_linux
@isolated
def test_a_real_signal_handlers_exception_is_raised_and_spares_the_array_being_updated():
    signal.signal(signal.SIGALRM, raise_alarm)
    for size in (SMALL, MEDIUM):
        ones, total = ae.asarray(np.ones(size)), ae.asarray(np.zeros(size))
        for attempt in range(30):
            with pytest.raises(Alarm):
                signal.setitimer(signal.ITIMER_REAL, 1e-4 * (1 + attempt))
                for _ in range(200_000):
                    total += ones * 2 - 1
            assert np.ptp(total.resolve()) == 0
