"""A ready queue and the threads that drain it."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from time import perf_counter, sleep
from typing import Any, Protocol

from .._scheduler.budget import FREES_LATE
from .._scheduler.node import READY, Node
from .._scheduler.ready_queue import ReadyQueue
from .._scheduler.scheduler import Scheduler
from .._scheduler.signal import Waiters, wake_all
from .fusion.lingering import LINGER_SECONDS, is_mid_formula
from .fusion.run import FusedRun
from .fusion.scratch import IDLE_SECONDS, scratch
from .kernel_call import Outcome, run_node
from .service import Service

# While this many of a pool's kernels wait, each on its thread, only the users' kernels that they need may start.
MAX_BLOCKED = 64


class PoolOwner(Protocol):
    """What a runtime's threads need of it."""

    lock: threading.RLock
    scheduler: Scheduler
    service: Service
    stopped: bool
    crowded_pools: set[WorkerPool]

    def finish(self, nodes: Sequence[Node], outcomes: list[Outcome], worker: str, start: float, end: float) -> None: ...

    def stir(self) -> list[Waiters] | None: ...

    def break_down(self, error: Exception) -> None: ...


class _Worker(threading.local):
    pool: WorkerPool | None = None


this_worker = _Worker()


class WorkerPool:
    """The runtime's lock guards every field. ``ring`` does without it."""

    def __init__(self, runtime: PoolOwner, name: str, capacity: int) -> None:
        self._owner = runtime
        self.runtime: Any = runtime  # for the layers above, which know all of it
        self.name = name
        self.capacity = capacity
        self.queue = ReadyQueue()
        self.held_back = ReadyQueue()  # users' kernels that came up while too many were waiting
        self.threads = capacity
        # The bell of each idle worker. A token means that the worker will look for work after the token was put.
        # There is no flag beside it that Ctrl-C could leave set.
        self.idle: list[SimpleQueue[None]] = []
        self.blocked = 0  # threads whose kernels are waiting for a handle
        self.in_long_kernels = 0  # threads inside a built-in kernel or run that is known to be long
        self.busy_seconds = 0.0
        self.shared_runs: list[FusedRun] = []  # with blocks left for other workers to take
        self._numbers = itertools.count()

    def ring(self) -> bool:
        """Wake the worker that went idle last, whose caches are warm and who may not be asleep yet, if there is one."""
        try:
            bell = self.idle[-1]
        except IndexError:
            return False
        if bell.empty():
            bell.put(None)
        return True

    def start_thread(self) -> None:
        """Start a worker that ``threads`` already counts."""
        name = f"{self.name} #{next(self._numbers)}"
        self._owner.service.start_thread(lambda: self._serve(name), f"asyncexec {name}")

    def dismiss(self) -> None:
        """End the workers, all of which are idle. ``threads`` goes on counting them, for when they are replaced."""
        bells, self.idle = self.idle, []
        self.threads = self.capacity
        for bell in bells:
            bell.put(None)

    def _serve(self, name: str) -> None:
        """The life of one worker thread."""
        bell: SimpleQueue[None] = SimpleQueue()
        with self._owner.lock:
            self.idle.append(bell)
        this_worker.pool = self
        try:
            while self._work_until_idle(name, bell):
                try:
                    bell.get(timeout=IDLE_SECONDS if scratch.memory is not None or FREES_LATE else None)
                except Empty:
                    scratch.memory = None
        finally:
            this_worker.pool = None

    def _work_until_idle(self, name: str, bell: SimpleQueue[None]) -> bool:
        """False when the thread should end. A frame of its own, so that an idle worker holds no arrays."""
        runtime, scheduler = self._owner, self._owner.scheduler
        lock, queue = runtime.lock, self.queue
        nodes: Sequence[Node] = ()
        outcomes: list[Outcome] = []
        start = end = 0.0
        is_long, was_idle = False, True
        lingered_at = 0
        while True:
            node = run = None
            lingers = False
            with lock:
                if was_idle:
                    if bell not in self.idle:
                        return False  # dismissed
                    self.idle.remove(bell)
                    was_idle = False
                self.busy_seconds += end - start
                if is_long:
                    self.in_long_kernels, is_long = self.in_long_kernels - 1, False
                if nodes:
                    runtime.finish(nodes, outcomes, name, start, end)
                scheduler.absorb()
                leaving = runtime.stopped or self.threads - self.blocked > self.capacity
                crowded = self.blocked >= MAX_BLOCKED or self.held_back.size
                if leaving:
                    self.threads -= 1
                elif not nodes and lingered_at != scheduler.submitted and is_mid_formula(scheduler, queue):
                    lingers, lingered_at = True, scheduler.submitted
                elif (
                    node := self._next_node() if crowded else scheduler.start_next(queue, self.blocked > 0)
                ) is not None:
                    if is_long := node.plan.is_long:
                        self.in_long_kernels += 1
                    if node.plan.claim is not None:
                        run = node.plan.claim(scheduler, node)
                elif self.shared_runs:
                    run = self.shared_runs[0]
                else:
                    self.idle.append(bell)
                woken = runtime.stir()
            if woken:
                wake_all(woken)
            if lingers:
                sleep(LINGER_SECONDS)
                start = end
                continue
            start = perf_counter()
            if run is None:
                if node is None:
                    return not leaving
                nodes, outcomes = (node,), [run_node(node)]
            elif node is None:
                nodes = ()
                run.assist(self)
                if (trace := run.nodes[0].record) is not None:
                    trace.assists.append((name, start, perf_counter()))
            else:
                nodes, outcomes = run.nodes, run.lead(self)
            end = perf_counter()

    def can_start_held_back(self) -> bool:
        if self.blocked >= MAX_BLOCKED:
            return self.held_back.first_demanded() is not None
        return self._owner.scheduler.can_start(self.held_back)

    def _next_node(self) -> Node | None:
        """Start a node while kernels crowd the pool. A built-in one never waits, so it is never held back."""
        scheduler, held_back = self._owner.scheduler, self.held_back
        if (node := held_back.first_demanded()) is not None:
            scheduler.start(node)
            return node
        if self.blocked < MAX_BLOCKED:
            return scheduler.start_next(held_back) or scheduler.start_next(self.queue, True)
        while (node := scheduler.start_next(self.queue, True)) is not None:
            # Nothing tells whether a waiting kernel needs a step of a traced call.
            if node.plan.op.custom is None or node.demanded or node.parent is not None:
                return node
            node.state, node.queue = READY, held_back
            held_back.unstarted += 1
            held_back.size += 1
            held_back.push(node)
            self._owner.crowded_pools.add(self)
        return None

    def share(self, run: FusedRun) -> None:
        with self._owner.lock:
            self.shared_runs.append(run)
            self.ring()

    def unshare(self, run: FusedRun) -> None:
        with self._owner.lock:
            if run in self.shared_runs:
                self.shared_runs.remove(run)

    def _start_spare(self) -> None:
        try:
            self.start_thread()
        except RuntimeError as error:
            with self._owner.lock:
                self.threads -= 1
            error.add_note("asyncexec: a kernel that waits needs another thread to take its place")
            raise

    @contextlib.contextmanager
    def vacated(self) -> Iterator[None]:
        """Lend this worker's place to a spare thread while its kernel waits, or one worker would deadlock."""
        with self._owner.lock:
            self.blocked += 1
            needs_spare = self.threads - self.blocked < self.capacity
            self.threads += needs_spare
        try:
            if needs_spare:
                self._start_spare()
            yield
        finally:
            with self._owner.lock:
                self.blocked -= 1
