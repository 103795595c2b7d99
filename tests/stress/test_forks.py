"""What a forked child keeps of its parent's executors, and how it ends."""

import os

import pytest

from tests.support.cases import PRELUDE, script
from tests.support.processes import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")


def test_a_forked_child_can_read_a_finished_variable():
    assert script("""
        weights = ae.Variable(np.zeros(2))
        weights.assign_add(3)
        ae.sync.drain(5)
        if os.fork() == 0:
            report(outcome(lambda: weights.read().resolve(3).tolist()))
        os.wait()
    """) == [3, 3]


def test_a_forked_child_keeps_the_policy_and_limits_of_the_default_executor():
    assert script("""
        def flood():
            with ae.no_blocking():
                return len([ae.submit(gate.wait, 5) for _ in range(50)])

        ae.set_default_executor(ae.Executor(policy="explicit", max_pending_nodes=8))
        if os.fork() == 0:
            gate = threading.Event()
            report((ae.current_policy().name, outcome(flood)))
        os.wait()
    """) == ("EXPLICIT", "WouldBlockError")


def test_a_multiprocessing_child_finishes_its_submitted_work_before_it_exits(tmp_path):
    assert script(f"""
        import multiprocessing, pathlib

        log = pathlib.Path({str(tmp_path / "log")!r})

        def write_late():
            time.sleep(0.5)
            return log.write_text("done")

        def work():
            ae.submit(write_late)

        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
        report((child.exitcode, log.exists()))
    """) == (0, True)


def test_an_executor_and_its_variables_work_on_in_children_and_grandchildren():
    assert script("""
        from asyncexec.devices import Emulated

        executor = ae.Executor([Cpu(1), Emulated()], policy="warn")
        with executor.activate():
            steps = ae.Variable(np.zeros(1), device="CPU:0")
        for _ in range(2):
            steps.assign_add(1)
            steps.read().resolve(3)
            if os.fork():
                os.wait()
                os._exit(0)
        with executor:
            total = steps.assign_add(1)
            facts = ae.current_executor() is executor, ae.current_policy().name, len(executor.devices)
        report((total.tolist(), executor.stats().completed > 0, "closed" in repr(executor), *facts))
    """) == ([3], True, True, True, "WARN", 2)


def test_the_error_for_what_was_pending_at_a_fork_says_what_to_do():
    messages = script("""
        def message(call):
            try:
                call()
            except ae.ExecutorClosedError as error:
                return str(error)

        gate, weights = threading.Event(), ae.Variable(0)
        pending = weights.assign(ae.submit(lambda: int(gate.wait(8))))
        future = pending.future()
        if os.fork() == 0:
            report([message(call) for call in (pending.resolve, future.result, weights.read, lambda: pending + 1)])
        os.wait()
        gate.set()
    """)
    assert all("before the fork" in message for message in messages)


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
def test_a_multiprocessing_child_finishes_the_work_of_its_threads_too(tmp_path, start_method):
    program = tmp_path / "program.py"
    program.write_text(f"""{PRELUDE}
import multiprocessing

executor = ae.Executor([Cpu(1)])

def say(word):
    time.sleep(0.1)  # a child that does not wait has left by now
    print(word, flush=True)
    return 0

def late():
    threading.main_thread().join()
    with executor.activate():
        ae.submit(say, "late")

def work(with_thread):
    with executor.activate():
        ae.submit(say, "early")
    if with_thread:
        threading.Thread(target=late).start()

if __name__ == "__main__":
    for with_thread in (False, True):
        child = multiprocessing.get_context("{start_method}").Process(target=work, args=(with_thread,))
        child.start()
        child.join()
""")
    assert run_python(program).stdout.split() == ["early", "early", "late"]
