"""Finalisers and signal handlers that run while a function is traced."""

import functools
import gc
import signal

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._tracing.replay import enqueue_routine

pytestmark = pytest.mark.usefixtures("executor")


@pytest.fixture(autouse=True)
def restored_handler():
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


class Caller:
    def __init__(self, action):
        self.action = action

    def __call__(self, number, frame):
        self.action()

    def method(self, *_):
        self.action()

    def forgetful(self, number, frame):
        del number, frame
        self.action()


class Garbage:
    def __init__(self, action):
        self.cycle, self.action = self, action

    def __del__(self):
        self.action()


def by_collector(action):
    return lambda: (Garbage(action) and None, gc.collect())


def by_signal(as_handler, action):
    signal.signal(signal.SIGINT, as_handler(Caller(action)))
    return lambda: signal.raise_signal(signal.SIGINT)


INTERRUPTERS = {
    "finaliser": by_collector,
    "object": functools.partial(by_signal, lambda caller: caller),
    "method": functools.partial(by_signal, lambda caller: caller.method),
    "partial": functools.partial(by_signal, lambda caller: functools.partial(caller.method, 1)),
    "deleted arguments": functools.partial(by_signal, lambda caller: caller.forgetful),
}
each_interrupter = pytest.mark.parametrize("interrupter", INTERRUPTERS.values(), ids=INTERRUPTERS)


@each_interrupter
def test_an_interruption_runs_once_and_outside_the_trace(interrupter, tmp_path):
    count, ones, seen = ae.Variable(0), ae.asarray(np.ones(3)), []

    def action():
        count.assign_add(1)
        ones[0] = 5
        seen.extend([int(count), ones + 1, ae.Variable(2)])
        ae.sync.save(tmp_path / "count.npz", {"count": count})

    interrupt = interrupter(action)

    @ae.function(pure=True)
    def double(x):
        interrupt()
        return x * 2

    assert [double(np.full(2, n)).tolist() for n in range(3)] == [[0, 0], [2, 2], [4, 4]]
    assert (int(count), seen[0], seen[1].tolist(), int(seen[2])) == (1, 1, [6, 2, 2], 2)
    assert np.load(tmp_path / "count.npz")["count"] == 1


@each_interrupter
def test_an_update_during_a_branch_that_is_not_taken_is_kept(interrupter):
    count = ae.Variable(0)
    interrupt = interrupter(lambda: count.assign_add(1))

    @ae.function
    def magnitude(x):
        return ae.cond(x < 0, lambda: (interrupt(), -x)[1], lambda: x)

    assert (float(magnitude(np.array(2.0))), int(count)) == (2, 1)


def test_a_handlers_function_is_traced_when_traced_code_calls_it():
    count = ae.Variable(0)
    caller = Caller(lambda: count.assign_add(1))
    signal.signal(signal.SIGINT, caller.method)
    step = ae.function(lambda x: (caller.method(), x)[1])
    for _ in range(3):
        step(np.ones(2))
    assert int(count) == 3


@each_interrupter
def test_an_interruption_can_trace_a_function_of_its_own(interrupter):
    count = ae.Variable(0)
    step = ae.function(lambda x: count.assign_add(x))
    interrupter(lambda: [step(np.array(n)) for n in (1, 2, 3)])()
    assert int(count) == 6


@pytest.mark.parametrize("pure", [False, True])
def test_an_update_while_the_call_is_enqueued_is_never_lost(pure, monkeypatch):
    count, other = ae.Variable(0), ae.Variable(0)
    step = ae.function(lambda: [count.assign_add(1), other.assign_add(1)], pure=pure)

    def interrupted(*args, **kwargs):
        other.assign_add(10)
        return enqueue_routine(*args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="make the call again"):
        patch.setattr("asyncexec._tracing.executable.enqueue_routine", interrupted)
        step()
    step()
    assert (int(count), int(other)) == (1, 11)
