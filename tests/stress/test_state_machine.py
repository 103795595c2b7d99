"""Any sequence of calls, checked against a serial NumPy run, with the core's invariants validated after each step."""

import asyncio
import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import asyncexec as ae
from asyncexec._base.thresholds import MIN_FUSED_ELEMENTS
from asyncexec.devices import Cpu, Emulated
from tests.stress import SCALE, TIMEOUT
from tests.support.checks import assert_same_bits, check_invariants, lasting_threads

pytestmark = pytest.mark.timeout(TIMEOUT)

PICK = st.integers(0, 1000)
DEVICES = st.sampled_from([None, "CPU:0", "CPU:0", "CPU:1", "GPU:0"])
SEEN = Counter()  # how often all sequences so far have reached the states that matter most


class InjectedError(Exception):
    pass


def raise_injected(*_):
    raise InjectedError


@dataclass(eq=False)
class Fate:
    """What may befall the current value of an array and of its views."""

    sources: frozenset  # the calls that it depends on
    fails: bool = False


@dataclass(eq=False)
class Entry:
    handle: ae.Handle
    array: np.ndarray
    fate: Fate
    whole: tuple | None = None  # a longer handle and array, of which these are a part


class Machine(RuleBasedStateMachine):
    """No rule has a precondition: timing decides which calls are refused, and Hypothesis must not depend on that."""

    executor = None

    @initialize(
        execution=st.sampled_from(["auto", "queued"]),
        size=st.sampled_from([4, 4 * MIN_FUSED_ELEMENTS]),
        max_bytes=st.sampled_from([2**30, 2**30, 2**23, 100]),
        max_nodes=st.sampled_from([1000, 1000, 6]),
        only_host=st.booleans(),  # with a GPU no op takes the ready path
    )
    def start(self, execution, size, max_bytes, max_nodes, only_host):
        self.threads = set(threading.enumerate())
        self.executor = ae.Executor(
            [Cpu(2)] if only_host else [Cpu(2), Cpu(1), Emulated()],
            execution=execution,
            max_pending_bytes=max_bytes,
            max_pending_nodes=max_nodes,
        )
        self.only_host = only_host
        self.size = size
        self.entries, self.gates, self.kept, self.exports = [], [], [], []
        self.cancelled = set()  # calls that may have been cancelled
        self.closed = False
        self.create(0, "CPU:0")
        with self.executor.activate():
            array = np.zeros(size, np.float32)
            self.variable = Entry(ae.Variable(array, device="CPU:0"), array, self.fate_of())

    @contextlib.contextmanager
    def calling(self, device=None, needs_a_node=True):
        """The queue may be full behind a closed gate: then the call must be refused whole."""
        try:
            with self.executor.activate(), ae.device(None if self.only_host else device), ae.no_blocking():
                yield
        except ae.WouldBlockError:
            self.open_gates()
        except ae.ExecutorClosedError:
            assert self.closed
        else:
            assert not (self.closed and needs_a_node)

    def pick(self, number):
        return self.entries[number % len(self.entries)]

    def fate_of(self, *inputs, fails=False):
        sources = frozenset([object()]).union(*(entry.fate.sources for entry in inputs))
        return Fate(sources, fails or any(entry.fate.fails for entry in inputs))

    def add(self, handle, array, *inputs, fails=False):
        self.entries.append(Entry(handle, array, self.fate_of(*inputs, fails=fails)))
        return self.entries[-1]

    @rule(fill=st.integers(0, 9), device=DEVICES)
    def create(self, fill, device):
        array = np.arange(self.size + fill % 2 * 2, dtype=np.float32) % 7 + fill
        with self.calling(device):
            handle = ae.asarray(array)
            if fill % 2:
                self.add(handle[1:-1], array[1:-1]).whole = handle, array
            else:
                self.add(handle, array)

    @rule(a=PICK, b=PICK, ufunc=st.sampled_from([np.add, np.subtract, np.maximum]), device=DEVICES)
    def enqueue(self, a, b, ufunc, device):
        a, b = self.pick(a), self.pick(b)
        with self.calling(device):
            self.add(ufunc(a.handle, b.handle) % 11, ufunc(a.array, b.array) % 11, a, b)

    @rule(a=PICK, fails=st.booleans())
    def hold_back(self, a, fails):
        a, gate = self.pick(a), threading.Event()

        def kernel(x):
            assert gate.wait(60)
            if fails:
                raise InjectedError
            return x

        self.gates.append(gate)
        with self.calling("CPU:0"):
            self.add(ae.op(kernel, infer=lambda x: x, pure=True)(a.handle), a.array.copy(), a, fails=fails)

    @rule()
    def open_gates(self):
        while self.gates:
            self.gates.pop().set()

    @rule(a=PICK)
    def view(self, a):
        a = self.pick(a)
        with self.calling(needs_a_node=False):
            self.entries.append(Entry(a.handle[::-1], a.array[::-1], a.fate))

    @rule(a=PICK, offset=st.integers(0, 2))
    def overlapping_view(self, a, offset):
        a, part = self.pick(a), slice(offset, offset + self.size)
        if a.whole is not None:
            with self.calling(needs_a_node=False):
                self.entries.append(Entry(a.whole[0][part], a.whole[1][part], a.fate, a.whole))

    @rule(a=PICK, b=PICK, adds=st.booleans())
    def write(self, a, b, adds):
        a, b = self.pick(a), self.pick(b)
        if self.exports and not self.is_sound(b):
            return  # a write to shared memory raises its source's error at the call
        with self.calling():
            if adds:
                a.handle += b.handle
                a.array += b.array
            else:
                a.handle[1:] = b.handle[:-1]
                a.array[1:] = b.array[:-1]
            vars(a.fate).update(vars(self.fate_of(a, b)))

    def hold_the_workers(self):
        gate = threading.Event()
        self.gates.append(gate)
        for _ in range(2):
            with self.calling("CPU:0"), ae.group(2):
                ae.submit(gate.wait, 60)

    @rule(a=PICK, b=PICK, priority=st.integers(-1, 1), fresh=st.booleans())
    def write_behind_a_slow_reader(self, a, b, priority, fresh):
        self.hold_the_workers()
        if fresh:
            self.create(b % 10, "CPU:0")
            a = len(self.entries) - 1
        source = self.pick(a)
        with self.executor.activate(), ae.group(priority), self.calling("CPU:0"):
            self.add(np.sort(source.handle), np.sort(source.array), source)
            source.handle += 1
            source.array += 1
            vars(source.fate).update(vars(self.fate_of(source)))

    @rule(a=PICK, b=PICK, adds=st.booleans())
    def write_from_another_thread(self, a, b, adds):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.write, a, b, adds).result()

    @rule(a=PICK, b=PICK)
    def read_and_write_from_two_threads(self, a, b):
        """Each read sees the array as it was between two writes."""
        a, b = self.pick(a), self.pick(b)
        if self.closed or a.fate is b.fate or not self.is_sound(a):
            return
        self.open_gates()

        def read():
            with self.executor.activate():
                return [a.handle + 0 for _ in range(3)]

        versions = [a.array.copy()]
        with ThreadPoolExecutor(1) as pool, self.executor.activate():
            reads = pool.submit(read)
            for _ in range(3):
                a.handle += 1
                a.array += 1
                versions.append(a.array.copy())
            vars(a.fate).update(vars(self.fate_of(a)))
        for seen in reads.result():
            assert any(np.array_equal(seen.resolve(60), version) for version in versions)

    @rule(a=PICK)
    def fail_a_write(self, a):
        a = self.pick(a)
        if a.handle.device.device_type != "CPU":
            return
        is_refused = False
        with self.calling(), np.errstate(divide="call", invalid="call", call=raise_injected):
            a.handle[:1] = 1
            a.array[:1] = 1
            vars(a.fate).update(vars(self.fate_of(a)))
            try:
                a.handle /= 0
            except InjectedError:  # it ran on the caller, and the array is still usable
                is_refused = True
            else:
                vars(a.fate).update(vars(self.fate_of(a, fails=True)))
        if is_refused:
            self.open_gates()
            with self.executor.activate():
                a.handle[...] = a.array

    def is_sound(self, *entries):
        return not any(entry.fate.fails or entry.fate.sources & self.cancelled for entry in entries)

    @rule(a=PICK, b=PICK)
    def overwrite(self, a, b):
        a, b = self.pick(a), self.pick(b)
        if self.is_sound(a) and (self.is_sound(b) or not self.exports):
            with self.calling():
                a.handle[...] = b.handle
                a.array[...] = b.array
                vars(a.fate).update(vars(self.fate_of(a, b)))

    @rule(b=PICK, how=st.integers(0, 3))
    def assign(self, b, how):
        b, variable = self.pick(b), self.variable
        if not self.is_sound(b):
            return
        with self.calling():
            if how == 0:
                variable.handle.assign(b.handle)
                variable.array[...] = b.array
            elif how == 1:
                variable.handle.assign_add(b.handle)
                variable.array += b.array
            elif how == 2:
                variable.handle.assign_add_at([1, 1], 1)
                np.add.at(variable.array, [1, 1], np.float32(1))
            else:
                variable.handle.assign(2)
                variable.array[...] = 2
            variable.fate = self.fate_of(variable, b)

    @rule(
        a=PICK,
        b=PICK,
        how=st.integers(0, 3),
        runs_on=st.sampled_from(["group", "request", "call"]),
        holds=st.booleans(),
    )
    def time_out_while_writing(self, a, b, how, runs_on, holds):
        """Whichever writes were called count, however many of them had run."""

        def work():
            for turn in range(2):
                self.write(a + turn, b, adds=how != turn)
                self.assign(b + turn, (how + turn) % 4)
            self.overwrite(b, a) if how == 3 else self.enqueue(a, b, np.add, None)

        def work_until_cancelled():
            work()
            while True:
                ae.check_cancelled()
                time.sleep(0.0005)

        async def handler():
            async with ae.request(timeout=0.004):
                await ae.to_thread(work_until_cancelled)

        if self.closed:
            return
        if holds:
            self.hold_the_workers()
        with self.executor.activate(), pytest.raises(TimeoutError):
            if runs_on == "call":
                asyncio.run(handler())
            with ae.group() if runs_on == "group" else ae.sync.request(timeout=0.002):
                work()
                raise TimeoutError
        while self.executor.stats().running_calls:
            time.sleep(0.0005)

    @rule(a=PICK, b=PICK, replaces=st.booleans())
    def skip_a_write(self, a, b, replaces):
        """Its source is cancelled, since that waits for a kernel which is held back."""
        a, gate = self.pick(a), threading.Event()
        if not self.is_sound(a):
            return
        self.gates.append(gate)
        with self.calling("CPU:0"):
            held = ae.op(lambda x: gate.wait(60) * x, infer=lambda x: x)(a.array)
            with contextlib.suppress(InjectedError), ae.group():
                source = ae.op(lambda x: x + 1, infer=lambda x: x)(held)
                with ae.device(None):
                    a.handle.__setitem__(..., source) if replaces else a.handle.__iadd__(source)
                    self.variable.handle.assign(source) if replaces else self.variable.handle.assign_add(source)
                raise InjectedError
            SEEN["skipped writes"] += 1

    @rule(a=PICK)
    def refuse_a_write(self, a):
        """It raises at the call, and changes nothing."""
        a = self.pick(a)
        if not self.closed and self.is_sound(a):
            self.open_gates()
            with self.executor.activate(), pytest.raises(IndexError):
                a.handle[np.array([0, 10**9])] = 1
            SEEN["refused writes"] += 1

    @rule(a=PICK, writes=st.booleans())
    def share_memory(self, a, writes):
        """Later writes show both ways, until it is dropped."""
        a = self.pick(a)
        if self.closed or not self.is_sound(a) or a.handle.device.device_type != "CPU":
            return
        self.open_gates()
        self.exports.append((np.asarray(a.handle), a.array))
        if writes:
            for array in self.exports[-1]:
                array[1] += 1

    @rule()
    def drop_the_exports(self):
        self.exports.clear()

    @rule(a=PICK, part=st.booleans())
    def keep_a_resolved_array(self, a, part):
        """Later writes must not show in it."""
        a = self.pick(a)
        with contextlib.suppress(ae.WouldBlockError, ae.NodeCancelledError, InjectedError), ae.no_blocking():
            self.kept.append((a.handle.resolve()[part:], a.array[part:].copy()))

    @rule(a=PICK, device=DEVICES.filter(bool))
    def copy(self, a, device):
        a = self.pick(a)
        with self.calling():
            self.add(a.handle.to_device("CPU:0" if self.only_host else device), a.array.copy(), a)

    @rule(a=PICK)
    def cancel(self, a):
        if self.closed:
            return
        a = self.pick(a)
        with self.calling():
            if a.handle.cancel():
                assert a.handle.done()
                # A kept copy is shared by all that read the same value, so those may be cancelled too.
                self.cancelled |= a.fate.sources

    @rule(a=PICK, priority=st.integers(-1, 1), device=DEVICES)
    def abandon_a_request(self, a, priority, device):
        a = self.pick(a)
        with self.calling(device), contextlib.suppress(InjectedError), ae.group(priority):
            self.add(a.handle * 2 - a.handle, a.array * 2 - a.array, a)
            raise InjectedError

    @rule(a=PICK)
    def drop(self, a):
        if len(self.entries) > 1:
            self.entries.remove(self.pick(a))

    @rule(a=PICK)
    def wait(self, a):
        self.open_gates()
        self.check(self.pick(a))

    def check(self, entry):
        try:
            result = entry.handle.resolve(60)
        except InjectedError:
            assert entry.fate.fails
        except ae.NodeCancelledError:
            assert entry.fate.sources & self.cancelled
        else:
            assert not entry.fate.fails
            assert_same_bits(result, entry.array)
            self.kept.append((result, entry.array.copy()))

    @rule()
    def check_the_variable(self):
        """It is never lost. An assignment that ``cancel`` has reached may be missing from it."""
        if self.closed:
            return
        self.open_gates()
        variable = self.variable
        result = variable.handle.read().resolve(60)
        if not self.is_sound(variable):
            variable.array, variable.fate = result.copy(), self.fate_of()
        assert_same_bits(result, variable.array)

    @rule(cancel=st.booleans())
    def close(self, cancel):
        if len(self.entries) <= 10:  # or most sequences would end at once
            return
        if cancel:
            self.cancelled = self.cancelled.union(*(entry.fate.sources for entry in self.entries))
        self.open_gates()
        self.executor.close(cancel)
        self.closed = True

    @invariant()
    def the_core_is_consistent(self):
        check_invariants(self.executor)
        runtime = self.executor._runtime
        SEEN["waiting writes"] += runtime.call(
            lambda: sum(cell.writer is node for node in runtime.scheduler.pending for cell in node.inputs)
        )
        s = self.executor.stats()
        assert s.submitted == s.completed + s.failed + s.cancelled + s.dropped + s.pending_nodes + s.set_aside
        SEEN["steps with work set aside"] += bool(s.set_aside)

    @invariant()
    def exports_are_live(self):
        for export, array in self.exports:
            assert_same_bits(export, array)
        SEEN["steps with live exports"] += bool(self.exports)

    def teardown(self):
        if self.executor is None:
            return
        self.open_gates()
        try:
            for entry in self.entries:
                self.check(entry)
            self.check_the_variable()
        finally:
            self.executor.close()
        for result, expected in self.kept:
            assert_same_bits(result, expected)
        stats = self.executor.stats()
        assert (stats.pending_nodes, stats.pending_bytes, stats.set_aside) == (0, 0, 0)
        assert lasting_threads() <= self.threads


SETTINGS = settings(
    max_examples=200 * SCALE,
    stateful_step_count=40,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # a race does not replay, so shrinking would only spend minutes
    suppress_health_check=list(HealthCheck),
)


def test_any_sequence_of_calls_matches_a_serial_numpy_run():
    run_state_machine_as_test(Machine, settings=SETTINGS)
    assert len(SEEN) == 5 and min(SEEN.values()) >= 20, SEEN
