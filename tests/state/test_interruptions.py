"""Finalisers and signal handlers that use a variable in the middle of another call."""

import numpy as np
import pytest

from tests.support.cases import script
from tests.support.marks import needs_prompt_frees


def test_assign_add_from_a_finaliser_loses_no_update():
    total, calls = script("""
        counter, freed = ae.Variable(0), []

        class Lease:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                counter.assign_add(1)
                freed.append(1)

        for i in range(2000):
            gc.set_threshold(1 + i % 40)
            Lease()
            counter.assign_add(1)
        gc.collect()
        report((int(counter.read().resolve(5)), 2000 + len(freed)))
    """)
    assert total == calls


def test_a_signal_handler_can_save_whatever_call_it_interrupts(tmp_path):
    outcomes = script(f"""
        step, outcomes = ae.Variable(0), []

        def checkpoint(*_):
            outcomes.append(outcome(lambda: ae.sync.save({str(tmp_path / "m.npz")!r}, dict(step=step), timeout=3)))

        signal.signal(signal.SIGALRM, checkpoint)
        while len(outcomes) < 40 and not any(outcomes):
            before = len(outcomes)
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            while len(outcomes) == before:
                step.assign_add(1)
        report(outcomes)
    """)
    assert set(outcomes) == {None}


def test_updates_of_a_part_from_a_signal_handler_are_not_lost():
    for totals, calls in script(
        """
        def count(size):
            table, handled = ae.Variable(np.zeros(size, int)), []

            def handler(*_):
                table.assign_add_at(0, 1)
                handled.append(1)

            signal.signal(signal.SIGALRM, handler)
            calls = 0
            for turn in range(200):
                signal.setitimer(signal.ITIMER_REAL, 0.0002)
                while len(handled) == turn:
                    table.assign_add_at([0, 1], 1)
                    calls += 1
            return table[:2].resolve(20).tolist(), [calls + len(handled), calls]

        report([count(4), count(40_000)])
    """,
        seconds=60,
    ):
        assert totals == calls


GARBAGE = """
gc.disable()
outcomes = []

class Garbage:
    def __init__(self, action):
        self.cycle, self.action = self, action

    def __del__(self):
        outcomes.append(outcome(self.action))

def collect_in_builtin_kernel(action):
    '''NumPy calls the error handler from inside the division, on its worker.'''
    Garbage(action)
    go = threading.Event()
    with np.errstate(divide="call", call=lambda *_: (go.wait(), gc.collect())):
        return 1 / ae.asarray(np.zeros(3)), go.set

def collect_in_users_kernel(action):
    Garbage(action)
    go = threading.Event()
    return ae.submit(lambda: (go.wait(), gc.collect(), np.full(3, np.inf))[2]), go.set

def collect_in_async_kernel(action):
    Garbage(action)
    go = threading.Event()

    async def kernel():
        return (go.wait(), gc.collect(), np.full(3, np.inf))[2]

    return ae.submit(kernel), go.set
"""
in_each_kernel = pytest.mark.parametrize("kernel", ["builtin", "users", "async"])


@in_each_kernel
def test_a_finaliser_on_a_worker_does_not_wait_for_room(kernel):
    assert script(
        f"""
        ae.set_default_executor(ae.Executor(execution="queued", max_pending_nodes=1))
        count = ae.Variable(0)
        ae.sync.drain()
        result, go = collect_in_{kernel}_kernel(lambda: len([count.assign_add(1) for _ in range(5)]))
        go()
        result.resolve()
        report((outcomes, int(count)))
        """,
        GARBAGE,
    ) == ([5], 5)


@in_each_kernel
def test_a_finaliser_that_waits_for_the_kernel_that_it_interrupts_gets_an_error(kernel, tmp_path):
    assert script(
        f"""
        ae.set_default_executor(ae.Executor(execution="queued"))
        v = ae.Variable(np.zeros(3))
        Garbage(lambda: v.read().future().result())
        Garbage(lambda: float(v[0]))
        result, go = collect_in_{kernel}_kernel(lambda: ae.sync.save({str(tmp_path / "v.npz")!r}, dict(v=v)))
        v.assign_add(result)
        go()
        report((float(v[0]) == np.inf, outcomes))
        """,
        GARBAGE,
    ) == (True, ["WouldBlockError"] * 3)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kernel", ["builtin", "users"])  # an async kernel's loop may not be blocked
def test_a_finaliser_on_a_worker_can_wait_for_other_work_and_save_it(kernel, tmp_path):
    assert script(
        f"""
        ae.set_default_executor(ae.Executor(execution="queued"))
        v = ae.Variable(1)
        save = lambda: (v.assign_add(1), ae.sync.save({str(tmp_path / "v.npz")!r}, dict(v=v)))[1]
        result, go = collect_in_{kernel}_kernel(save)
        go()
        result.resolve()
        report(outcomes)
        """,
        GARBAGE,
    ) == [None]
    assert np.load(tmp_path / "v.npz")["v"] == 2


def test_a_finaliser_under_no_blocking_loses_no_update_to_a_full_queue():
    assert script(
        """
        ae.set_default_executor(ae.Executor(execution="queued", max_pending_nodes=1))
        count, go = ae.Variable(0), threading.Event()
        ae.sync.drain()
        ae.submit(go.wait)
        Garbage(lambda: len([count.assign_add(1) for _ in range(5)]))
        with ae.no_blocking():
            gc.collect()
        go.set()
        report((outcomes, int(count)))
        """,
        GARBAGE,
    ) == ([5], 5)


@needs_prompt_frees
def test_a_finaliser_inside_a_transition_can_save_what_is_computed(tmp_path):
    assert script(
        f"""
        class Payload:
            def __del__(self):
                outcomes.append(ae.current_executor()._runtime.is_held_up())
                outcomes.append(outcome(lambda: ae.sync.save({str(tmp_path / "v.npz")!r}, dict(v=v))))

        v, go = ae.Variable(7), threading.Event()
        ae.sync.drain()
        note = contextvars.ContextVar("note")
        contextvars.Context().run(lambda: (note.set(Payload()), ae.submit(go.wait)))
        go.set()
        ae.sync.drain()
        report(outcomes)
        """,
        GARBAGE + "import contextvars\n",
    ) == [True, None]
    assert np.load(tmp_path / "v.npz")["v"] == 7


@pytest.mark.parametrize("is_cyclic", [True, False])
def test_finalisers_at_exit_do_not_hang(is_cyclic, tmp_path):
    """Python collects cycles while it can still import, and frees a module's globals afterwards."""
    save, submit = script(
        f"""
        class Model:
            def __del__(self):
                print([outcome(lambda: ae.sync.save(path, dict(v=v))), outcome(lambda: ae.submit(abs, 1).resolve())])

        path, v = {str(tmp_path / "v.npz")!r}, ae.Variable(7)
        model = Model()
        if {is_cyclic}:
            gc.set_threshold(10**9)
            model.cycle, model = model, None
        """
    )
    if is_cyclic:
        assert (save, submit) == (None, "RuntimeError")
        assert np.load(tmp_path / "v.npz")["v"] == 7
    else:
        assert save == "ImportError"
        assert submit in ("ImportError", "RuntimeError")
