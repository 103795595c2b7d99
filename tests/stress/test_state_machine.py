"""Any sequence of calls, checked against a serial NumPy run, with the core's invariants validated after each step."""

import contextlib
import threading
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
    waiting_writes = 0  # seen in all sequences so far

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
        self.entries, self.gates, self.kept = [], [], []
        self.cancelled = set()  # calls that may have been cancelled
        self.closed = False
        self.create(0, "CPU:0")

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
        with self.calling():
            if adds:
                a.handle += b.handle
                a.array += b.array
            else:
                a.handle[1:] = b.handle[:-1]
                a.array[1:] = b.array[:-1]
            vars(a.fate).update(vars(self.fate_of(a, b)))

    @rule(a=PICK, b=PICK, priority=st.integers(-1, 1), fresh=st.booleans())
    def write_behind_a_slow_reader(self, a, b, priority, fresh):
        """The reader is slow since both of the host's workers are held."""
        gate = threading.Event()
        self.gates.append(gate)
        for _ in range(2):
            with self.calling("CPU:0"), ae.group(2):
                ae.submit(gate.wait, 60)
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
        if self.closed or a.fate is b.fate or a.fate.fails or a.fate.sources & self.cancelled:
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
        with self.calling(), np.errstate(divide="call", invalid="call", call=raise_injected):
            a.handle[:1] = 1
            a.array[:1] = 1
            vars(a.fate).update(vars(self.fate_of(a)))
            a.handle /= 0
            vars(a.fate).update(vars(self.fate_of(a, fails=True)))

    @rule(a=PICK, b=PICK)
    def cancel_a_write(self, a, b):
        target = self.pick(a)
        before = target.fate.sources | self.pick(b).fate.sources
        with self.executor.activate(), contextlib.suppress(InjectedError), ae.group():
            self.write(a, b, adds=True)
            self.cancelled |= target.fate.sources - before
            raise InjectedError

    @rule(a=PICK, part=st.booleans())
    def export(self, a, part):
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
            entry = self.add(a.handle * 2 - a.handle, a.array * 2 - a.array, a)
            self.cancelled |= entry.fate.sources - a.fate.sources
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
        Machine.waiting_writes += runtime.call(
            lambda: sum(cell.writer is node for node in runtime.scheduler.pending for cell in node.inputs)
        )
        s = self.executor.stats()
        assert s.submitted == s.completed + s.failed + s.cancelled + s.dropped + s.pending_nodes

    def teardown(self):
        if self.executor is None:
            return
        self.open_gates()
        try:
            for entry in self.entries:
                self.check(entry)
        finally:
            self.executor.close()
        for result, expected in self.kept:
            assert_same_bits(result, expected)
        stats = self.executor.stats()
        assert (stats.pending_nodes, stats.pending_bytes) == (0, 0)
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
    assert Machine.waiting_writes >= 20, "the sequences hardly ever made a write wait"
