"""Ctrl-C, exit and fork, in real interpreters."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.stress import SCALE, TIMEOUT
from tests.support.processes import environment, run_python, run_script

pytestmark = [pytest.mark.timeout(TIMEOUT), pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")]

PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np
import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
release = threading.Event()
stall = ae.op(lambda x: release.wait(60) and x, infer=lambda x: x)
"""


def run(code, **options):
    result = run_script(PRELUDE + textwrap.dedent(code), **options)
    assert not result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("wait", ["y.resolve()", "ae.sync.drain()", "y + 1 + 1", "asyncio.run(ae.gather(y))"])
def test_ctrl_c_interrupts_a_wait_and_the_executor_stays_usable(wait):
    code = f"""
        import asyncio
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ae.set_default_executor(ae.Executor(max_pending_nodes=3))
        y = stall(np.ones(2)) + 1
        try:
            print("waiting", flush=True)
            {wait}
        except KeyboardInterrupt:
            release.set()
            print((y + 1).sum().item())
    """
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(), **pipes) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("6.0\n", "")
        finally:
            process.kill()


def test_an_interrupt_at_every_point_of_an_enqueue_leaves_all_consistent():
    """Python runs signal handlers when a function starts and when a built-in returns. This interrupts at each."""
    output = run("""
        from tests.support.checks import check_invariants

        def calls(x, v):
            with ae.group():
                y = np.tanh(x + x.to_device("GPU:0"))
                x[1:] += 1
                v.assign_add(1)
                y.cancel()
                ae.sync.throttle()
                (x * 2).resolve()

        for execution in ("auto", "queued"):
            with ae.Executor([Cpu(2), Emulated()], execution=execution, max_pending_nodes=4) as executor:
                v = ae.Variable(0, device="CPU:0")
                calls(ae.asarray(np.zeros(3)), v)
                point, interrupted = 0, True
                while interrupted:
                    point += 1
                    x, left = ae.asarray(np.zeros(3)), [point]

                    def interrupt(frame, event, argument):
                        # Inside a generator, this hook would skip the very handlers that a real signal meets.
                        # And Python checks for no signal between a lock's __enter__ and its block.
                        returned = event == "c_return" and argument.__name__ != "__enter__"
                        if returned or (event == "call" and not frame.f_code.co_flags & 0x20):
                            left[0] -= 1
                            if not left[0]:
                                raise KeyboardInterrupt

                    sys.unraisablehook = lambda report: None  # Python ignores an interrupt inside a finaliser
                    sys.setprofile(interrupt)
                    try:
                        calls(x, v)
                    except KeyboardInterrupt:
                        pass
                    sys.setprofile(None)
                    interrupted = left[0] <= 0
                    ae.sync.drain(30)
                    check_invariants(executor)
                    try:
                        assert x.resolve(30).tolist() in ([0, 0, 0], [0, 1, 1])
                    except ae.NodeCancelledError:
                        pass  # the group was left by the interrupt
                    assert v.read().resolve(30) <= point + 1
                print(point)
    """)
    assert min(map(int, output)) > 200


def test_real_signals_during_a_stream_of_enqueues():
    output = run(
        f"""
        from tests.support.checks import check_invariants
        armed = False
        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = lambda report: None
        with ae.Executor([Cpu(2), Emulated()], execution="queued", max_pending_nodes=50) as executor:
            state, interrupts = (ae.asarray(np.zeros(4)), 0), 0
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.0007)
            while interrupts < {300 * SCALE}:
                try:
                    for _ in range(1000):
                        armed = True
                        state = (state[0].to_device("CPU:0") + 1, state[1] + 1)
                    armed = False
                except KeyboardInterrupt:
                    interrupts += 1
            signal.setitimer(signal.ITIMER_REAL, 0)
            check_invariants(executor)
            print((state[0].resolve(30) == state[1]).all())
        """,
        timeout=TIMEOUT,
    )
    assert output == ["True"]


def test_exit_drops_pure_work_and_finishes_the_rest_quietly():
    output = run("""
        import atexit
        ae.set_default_executor(ae.Executor([Cpu(1)]))
        runtime = ae.current_executor()._runtime

        def until_exit(x):
            while not runtime._stop_when_idle:
                time.sleep(0.001)
            return x

        x = ae.op(until_exit, infer=lambda x: x)(np.ones(2))
        unwanted = ae.op(lambda x: print("pure") or x, pure=True)(x)
        ae.submit(lambda x: print(x.sum(), (ae.asarray(x) + 1).sum().item()) or x, x + 1)
    """)
    assert output == ["4.0", "6.0"]


def test_an_uncaught_ctrl_c_ends_a_script_with_a_long_queue():
    code = """
        y = ae.asarray(np.ones(10**6))
        for _ in range(20_000):
            y = np.sort(np.sin(y))
        raise KeyboardInterrupt
    """
    result = run_python("-c", PRELUDE + textwrap.dedent(code), timeout=60)
    assert result.stderr.strip().endswith("KeyboardInterrupt")
    assert result.stderr.count("Traceback") == 1


@pytest.mark.parametrize("scope", ["contextlib.nullcontext()", "ae.Executor()"])
def test_a_forked_child_computes_and_its_pending_handles_raise(scope):
    output = run(f"""
        import contextlib
        with {scope}:
            finished = ae.asarray(np.ones(2**18)) + 1
            finished.resolve()
            pending = stall(np.ones(2)) + 1
            child = os.fork()
            if not child:
                finished[0] = 0
                print((finished * 2).sum().item(), pending.done())
                for use in (pending.resolve, lambda: pending + 1, lambda: pending.future().result()):
                    try:
                        use()
                    except ae.ExecutorClosedError:
                        print("closed")
                sys.exit(0)
            status = os.waitpid(child, 0)[1]
            release.set()
            print(status, pending.sum().item())
    """)
    assert output == [str(4.0 * (2**18 - 1)), "True", "closed", "closed", "closed", "0", "4.0"]


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("cupy", "ae.Executor().close()"),
        ("asyncexec._tracing.function", "ae.function"),
        ("asyncexec._state.npz_writer", "ae.sync.save(os.path.join(folder, 'a.npz'), {'v': ae.Variable(1)})"),
    ],
)
def test_a_fork_waits_for_a_late_import_in_another_thread(module, use, tmp_path):
    output = run(f"""
        folder, importing, forking, parent = {str(tmp_path)!r}, threading.Event(), threading.Event(), os.getpid()

        class SlowImport:
            def find_spec(self, name, *_):
                if name == {module!r} and os.getpid() == parent:
                    importing.set()
                    _imp.release_lock()  # which finders hold, and a module's body does not
                    forking.wait(60)
                    time.sleep(0.1)  # a fork that does not wait is over by now
                    _imp.acquire_lock()

        import _imp
        sys.meta_path.insert(0, SlowImport())
        os.register_at_fork(before=forking.set)
        thread = threading.Thread(target=lambda: {use})
        thread.start()
        assert importing.wait(60)
        child = os.fork()
        if not child:
            signal.alarm(20)
            {use}
            os._exit(0)
        print(os.waitpid(child, 0)[1])
        thread.join()
    """)
    assert output == ["0"]


def test_forks_while_other_threads_enqueue_and_multiply():
    output = run(
        f"""
        def load():
            m = ae.asarray(np.eye(300))
            while not release.is_set():
                m[0, 0] = 1
                (m @ m + 1).resolve()

        threads = [threading.Thread(target=load) for _ in range(2)]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range({10 * SCALE}):
            child = os.fork()
            if not child:
                m = ae.asarray(np.eye(300))
                m[0, 0] = 2
                os._exit((m @ m).sum().item() != 303)
            statuses.add(os.waitpid(child, 0)[1])
        release.set()
        print(*statuses)
        """,
        timeout=TIMEOUT,
    )
    assert output == ["0"]


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(tmp_path, start_method):
    script = tmp_path / "script.py"
    code = f"""
        import multiprocessing

        def work(x):
            return np.sqrt(x * x).sum()

        if __name__ == "__main__":
            pending = stall(np.ones(2))
            with multiprocessing.get_context("{start_method}").Pool(2) as pool:
                results = pool.map(work, [ae.asarray(np.full(2**18, n)) + 0.0 for n in range(3)])
            release.set()
            print(*(result.item() / 2**18 for result in results), pending.sum().item())
    """
    script.write_text(
        PRELUDE.replace("release =", "ae.set_default_executor(ae.Executor([Cpu(2)]))\nrelease =")
        + textwrap.dedent(code)
    )
    result = run_python(script)
    assert (result.stdout.split(), result.stderr) == (["0.0", "1.0", "2.0", "2.0"], "")
