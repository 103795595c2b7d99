"""A compiled loop lets other threads run, sees what they change, and stops when it is told to."""

import asyncio
import gc
import os
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncexec as ae
from tests.support.harness import on_linux
from tests.support.marks import needs_native_loops
from tests.support.processes import run_python

pytestmark = [needs_native_loops, pytest.mark.usefixtures("executor")]
STOP = False


def in_thread(function, *arguments):
    thread = threading.Thread(target=ae.jit(function, wait=True), args=arguments, daemon=True)
    thread.start()
    return thread


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def spin(words):
    while not words[1]:
        words[0] += 1


def test_it_runs_without_the_interpreter_lock():
    words, interval = np.zeros(2, int), sys.getswitchinterval()
    thread = in_thread(spin, words)
    wait_until(lambda: words[0] > 10**6)
    sys.setswitchinterval(100)  # so this thread keeps the lock for as long as it does not wait
    try:
        advanced = False
        while not advanced:
            time.sleep(0.003)  # the loop takes the lock for a moment at each poll
            before, deadline = words[0], time.monotonic() + 0.05
            while not (advanced := words[0] != before) and time.monotonic() < deadline:
                pass
    finally:
        words[1] = 1
        sys.setswitchinterval(interval)
    thread.join(60)
    assert not thread.is_alive()


def test_attributes_and_lists_show_while_it_runs_and_only_what_it_assigns_is_written_back():
    def work(state, out):
        for _ in range(2):
            state.begun = True
            out.append(1)
            while not state.stop:
                if state.other < 0:
                    state.other = 0

    state, out = types.SimpleNamespace(begun=False, stop=False, other=1), []
    thread = in_thread(work, state, out)
    wait_until(lambda: state.begun and out)
    out.append(2)
    state.other, state.stop = 5, True
    thread.join(60)
    assert (out, state.other) == ([1, 2, 1], 5)


def test_it_sees_a_global_a_cell_and_a_list_change(monkeypatch):
    words, stop, flags = np.zeros(3, int), False, [False]

    def waits(flags):
        while not flags[0]:
            words[2] += 1

    def work(flags):
        for _ in range(1):
            while not STOP:
                words[0] += 1
            while not stop:
                words[1] += 1
            waits(flags)

    thread = in_thread(work, flags)
    wait_until(lambda: words[0] > 10**6)
    monkeypatch.setitem(globals(), "STOP", True)
    wait_until(lambda: words[1] > 10**6)
    stop = True
    wait_until(lambda: words[2] > 10**4)
    flags[0] = True
    thread.join(60)
    assert not thread.is_alive()


def test_what_a_callee_assigns_shows_before_it_returns():
    def wait_for_answer(state):
        state.asked += 1
        while state.answered < state.asked:
            pass

    def work(state):
        for _ in range(2):
            wait_for_answer(state)

    state = types.SimpleNamespace(asked=0, answered=0)
    thread = in_thread(work, state)
    for count in (1, 2):
        wait_until(lambda count=count: state.asked == count)
        state.answered = count
    thread.join(60)
    assert not thread.is_alive() and state.asked == 2


def test_threads_share_one_unit():
    def count(a):
        kept = []
        for turn in range(200_000):
            a = a * 0.5 + turn
            if turn % 50_000 == 0:
                kept.append(a)
        return np.array(kept).tolist()

    inputs = [np.full(3, float(seed)) for seed in range(2)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(ae.jit(count, wait=True), inputs * 2))
    assert results == list(map(count, inputs)) * 2


def cancelled_once(function, words):
    """Cancels its call once it has counted for a while, and gives when that has ended."""

    async def main():
        task = asyncio.create_task(ae.to_thread(ae.jit(function, wait=True), words))
        await asyncio.to_thread(wait_until, lambda: words[0] > 1000)
        task.cancel()
        await asyncio.wait([task])
        await ae.drain()

    asyncio.run(main())


def test_a_cancellation_stops_it_with_its_variables_stored_and_spares_its_cleanup():
    def work(words):
        turns = 0
        try:
            while True:
                turns += 1
                words[0] = turns
        except ae.Cancelled:
            for _ in range(3_000_000):
                words[1] += 1
            raise
        finally:
            for _ in range(3):
                words[2] += len(str(turns)) > 0
            words[3] = turns

    cancelled_once(work, words := np.zeros(4, int))
    assert words.tolist() == [words[0], 3_000_000, 3, words[0]]


def test_a_cancellation_stops_a_loop_that_stays_python():
    def work(words):
        while True:
            words[0] += len({1: 2})

    def generate(words):
        while words[0] >= 0:
            words[0] += len({1: 2})
        yield

    cancelled_once(work, np.zeros(1, int))
    compiled = ae.jit(generate)
    cancelled_once(eval("lambda words: list(compiled(words))", {"compiled": compiled}), np.zeros(1, int))


def run_file(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, signal, threading, time\nimport numpy as np\nimport asyncexec as ae\n"
        "@ae.jit(wait=True)\ndef spin(a, stop):\n turns = 0\n try:\n  while turns != stop:\n"
        "   turns += 1\n   a[0] = turns\n except KeyboardInterrupt:\n  pass\n return turns\n"
        "a = np.zeros(1, int)\ndef once_native():\n while a[0] < 10**7: time.sleep(0.001)\n" + text
    )
    result = run_python(script)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@on_linux
def test_ctrl_c_stops_it(tmp_path):
    text = "threading.Thread(target=lambda: once_native() or os.kill(os.getpid(), signal.SIGINT)).start()\n"
    assert run_file(tmp_path, text + "print(spin(a, -1) == a[0])") == ["True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_and_the_exit_are_safe_while_it_runs(tmp_path):
    text = """
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
threading.Thread(target=spin, args=(a, -1), daemon=True).start()
once_native()
if not os.fork():
    print(spin(np.zeros(1, int), 10**8), spin(np.zeros(1), 10**8), flush=True)
    os._exit(0)
print(os.wait()[1])
"""
    assert run_file(tmp_path, text) == [str(10**8), str(10**8), "0"]


def test_no_argument_is_kept_alive():
    class Model:
        scale = 2.0

    def work(a, model, change):
        for i in range(len(a)):
            a[i] = change(a[i]) * model.scale

    def call():
        a, model, captured = np.ones(5), Model(), np.ones(1)
        compiled(a, model, lambda x: x + captured[0])
        assert a.tolist() == [4] * 5
        return [weakref.ref(item) for item in (a, model, captured)]

    compiled = ae.jit(work, wait=True)
    references = call()
    gc.collect()
    assert "loop compiled" in compiled.explain()
    assert [reference() for reference in references] == [None] * 3
