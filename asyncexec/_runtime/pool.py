"""A ready queue and the threads that drain it."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter, sleep
from typing import Any, Protocol

from .._base.breathing import BREATH_SECONDS, breathe
from .._base.errors import logger
from .._fusion.team import Team
from .._scheduler.budget import FREES_LATE
from .._scheduler.node import ENDED, READY, Node
from .._scheduler.ready_queue import ReadyQueue
from .._scheduler.runs import claimed_with
from .._scheduler.scheduler import Scheduler
from .._scheduler.signal import NOBODY, Waiters, wake_all
from .fused_run import LINGER_SECONDS, FusedRun, is_mid_formula
from .kernel_call import Outcome, failure_of, run_node
from .service import Service

# While this many of a pool's kernels wait, each on its thread, only the users' kernels that they need may start.
MAX_BLOCKED = 64
# An executor that has had nothing to do for this long gives back the buffers that it keeps for reuse.
KEEP_SECONDS = 1.0
# Long enough for the thread that holds the runtime's lock to wake and take the interpreter's.
STEP_ASIDE_SECONDS = 2e-5


class PoolOwner(Protocol):
    """What a runtime's threads need of it."""

    lock: threading.RLock
    scheduler: Scheduler
    service: Service
    stopped: bool
    crowded_pools: set[WorkerPool]

    def finish(self, nodes: Sequence[Node], outcomes: list[Outcome], worker: str, start: float, end: float) -> None: ...

    def wake_workers(self) -> list[Waiters] | None: ...

    def break_down(self, error: Exception) -> None: ...


class _Worker(threading.local):
    pool: WorkerPool | None = None


this_worker = _Worker()


def _acquire(lock: threading.RLock) -> None:
    """Step aside once for a thread that holds the lock, before queueing behind it.

    A thread that queues gets this lock before it has the interpreter's. Its rival then has to queue in turn, and two
    busy workers would go on switching threads at every node.
    """
    if lock.acquire(False):
        return
    if not FREES_LATE:  # which has no interpreter lock
        sleep(STEP_ASIDE_SECONDS)
    lock.acquire()


class WorkerPool:
    """The runtime's lock guards every field. ``notify``, ``request_help`` and ``lend_buffers`` do without it."""

    def __init__(self, runtime: PoolOwner, name: str, capacity: int) -> None:
        self._owner = runtime
        self.runtime: Any = runtime  # for the layers above, which know all of it
        self._scheduler = runtime.scheduler
        self.name = name
        self.capacity = capacity
        self.queue = ReadyQueue()
        self.held_back = ReadyQueue()  # users' kernels that came up while too many were waiting
        self.threads = capacity
        # The wakeup of each idle worker. A token means that the worker will look for work after the token was put.
        # There is no flag beside it that Ctrl-C could leave set.
        self.idle: list[SimpleQueue[None]] = []
        self.blocked = 0  # threads whose kernels are waiting for a handle
        self.in_long_kernels = 0  # threads inside a built-in kernel or run that is known to be long
        self.busy_seconds = 0.0
        self.team = Team(max(1, capacity))
        self.runs: list[FusedRun] = []  # those that workers are leading
        self.paused: list[FusedRun] = []  # those that have given way to more urgent nodes
        self.assistants = 0
        self._is_help_wanted = False
        self._has_worked = False
        self._idle_since = 0.0
        self._numbers = itertools.count()

    def notify(self) -> bool:
        """Wake the worker that went idle last, whose caches are warm and who may not be asleep yet, if there is one."""
        try:
            wakeup = self.idle[-1]
        except IndexError:
            return False
        if wakeup.empty():
            wakeup.put(None)
        return True

    def request_help(self) -> bool:
        """Wake a worker to assist a caller that leads a run itself."""
        self._is_help_wanted = True
        return self.notify()

    def lend_buffers(self) -> Any:
        """The pool of buffers, for a caller. A worker sees to it that they are given back once nobody asks."""
        self._idle_since = monotonic()
        if not self._has_worked:
            self._has_worked = True
            self.notify()
        return self.runtime.buffers

    def start_thread(self) -> None:
        """Start a worker that ``threads`` already counts."""
        name = f"{self.name} #{next(self._numbers)}"
        self._owner.service.start_thread(lambda: self._serve(name), f"asyncexec {name}")

    def dismiss(self) -> None:
        """End the workers, all of which are idle. ``threads`` goes on counting them, for when they are replaced."""
        wakeups, self.idle = self.idle, []
        self.threads = self.capacity
        for wakeup in wakeups:
            wakeup.put(None)

    def _serve(self, name: str) -> None:
        """The life of one worker thread."""
        wakeup: SimpleQueue[None] = SimpleQueue()
        with self._owner.lock:
            self.idle.append(wakeup)
        this_worker.pool = self
        try:
            while self._work_until_idle(name, wakeup):
                try:
                    wakeup.get(timeout=KEEP_SECONDS if self._has_worked or FREES_LATE else None)
                except Empty:
                    if monotonic() - self._idle_since >= KEEP_SECONDS and len(self.idle) == self.threads:
                        self._has_worked = False
                        self.runtime.buffers.give_back()
        finally:
            this_worker.pool = None

    def notify_or_spawn(self) -> None:
        """Find a worker for what is ready. Needs the runtime's lock."""
        if not (self.idle or self.runs or self.assistants) or not (self._has_paused_run() or self._has_ready_node()):
            return
        if self.notify():
            return
        if self.assistants:
            self.team.recall()
        elif self.queue.size:
            priority = self.queue.top_priority()
            for run in self.runs:
                if run.priority() < priority:
                    run.pause()
                    break

    def _has_ready_node(self) -> bool:
        """A caller's next formula is left to the worker that leads its present one, and the others assist there.

        Started early, its first ops would run without the rest, and their results would go through memory.
        """
        if not self.queue.size or not self._scheduler.can_start(self.queue):
            return False
        node = self.queue.only_callers_next() if self.runs else None
        if node is not None and node.plan.fusable is not None and node.plan.claim is not None and not node.demanded:
            for run in self.runs:
                if run.caller == node.caller and node.priority <= run.priority():
                    return False
        return True

    def _take_node(self) -> Node | None:
        if self.blocked >= MAX_BLOCKED or self.held_back.size:
            return self._next_node()
        return self._scheduler.start_next(self.queue, self.blocked > 0) if self._has_ready_node() else None

    def _has_paused_run(self) -> bool:
        while self.paused and self._scheduler.aside.park(self.paused[-1], self.paused):
            self.paused.pop()
        return len(self.paused) > 0

    def _may_resume(self) -> bool:
        if not self._has_paused_run():
            return False
        return not self._has_ready_node() or self.queue.top_priority() <= self.paused[-1].priority()

    def _work_until_idle(self, name: str, wakeup: SimpleQueue[None]) -> bool:
        """False when the thread should end. A frame of its own, so that an idle worker holds no arrays."""
        runtime, scheduler = self._owner, self._scheduler
        lock = runtime.lock
        nodes: Sequence[Node] = ()
        outcomes: list[Outcome] = []
        run: Any = None
        start = end = breathed = 0.0
        is_long = assists = False
        was_idle = may_assist = True
        lingered_at = 0
        while True:
            node = plan = None
            lingers = False
            _acquire(lock)
            try:
                if was_idle:
                    if wakeup not in self.idle:
                        return False  # dismissed
                    self.idle.remove(wakeup)
                    was_idle = False
                self.busy_seconds += end - start
                self.in_long_kernels -= is_long
                self.assistants -= assists
                is_long = assists = False
                if run in self.runs:
                    self.runs.remove(run)
                    if run.has_paused():  # only here, where this worker lets go of it, may another take it up
                        self.paused.append(run)
                if nodes:
                    group = nodes[0].group
                    if group is not None and type(run) is FusedRun:
                        group.charge((end - start) * run.assistants)
                    runtime.finish(nodes, outcomes, name, start, end)
                run = None
                scheduler.absorb()
                leaving = runtime.stopped or self.threads - self.blocked > self.capacity
                if leaving:
                    self.threads -= 1
                elif self._may_resume():
                    run, is_long = self.paused.pop(), True
                elif not nodes and lingered_at != scheduler.submitted and is_mid_formula(scheduler, self.queue):
                    lingers, lingered_at = True, scheduler.submitted
                elif (node := self._take_node()) is not None:
                    plan = node.plan
                    is_long = plan.is_long
                    if plan.claim is not None and not node.runs_alone:
                        try:
                            run = plan.claim(scheduler, node)
                        except Exception as error:
                            self._undo_claim(node, error)
                            nodes, start, is_long = (), end, False
                            continue
                        finally:
                            scheduler.last_claim = ()
                elif self.runs and may_assist:
                    assists, record = True, self.runs[0].nodes[0].record
                elif self._is_help_wanted:
                    assists, record, self._is_help_wanted = True, None, False
                else:
                    self.idle.append(wakeup)
                    if start:
                        self._has_worked, self._idle_since = True, monotonic()
                self.in_long_kernels += is_long
                self.assistants += assists
                if type(run) is FusedRun:
                    self.runs.append(run)
                woken = runtime.wake_workers()
            finally:
                lock.release()
            if woken:
                wake_all(woken)
            nodes = ()
            if lingers:
                sleep(LINGER_SECONDS)
                start = end
                continue
            start = perf_counter()
            if start - breathed > BREATH_SECONDS:
                if breathed:
                    breathe()
                breathed = start
            may_assist = True
            if assists:
                may_assist = self.team.assist()
                if record is not None:
                    record.assists.append((name, start, perf_counter()))
            elif run is not None:
                try:
                    outcomes = run.lead(self)
                except Exception as error:
                    self._fail_run(run, node, error)
                nodes = run.nodes if outcomes else ()
                if nodes and nodes[0].record is not None:
                    self.team.recall()  # so that each assistant's time goes to one run
            elif node is not None:
                nodes, outcomes = (node,), [run_node(node)]
            else:
                return not leaving
            end = perf_counter()

    def _undo_claim(self, first: Node, error: Exception) -> None:
        """The nodes could not be prepared to run together, so each runs alone. One with stages has no other way."""
        scheduler = self._scheduler
        if first.stages is not None:
            scheduler.abort(first, failure_of(first, first.plan, error))
        else:
            self.hand_back(claimed_with(scheduler, first))
            log = functools.partial(logger.error, "Ops run one by one because of an internal error", exc_info=error)
            scheduler.woken.append({log: NOBODY})

    def _fail_run(self, run: Any, first: Node | None, error: Exception) -> None:
        """An internal error fails the nodes that it concerns, and the executor goes on."""
        with self._owner.lock:
            if run in self.runs:
                self.runs.remove(run)
            for node in run.nodes or [first]:
                if node.state != ENDED:
                    self._scheduler.abort(node, failure_of(node, node.plan, error))

    def hand_back(self, nodes: list[Node]) -> None:
        """These cannot run together after all."""
        with self._owner.lock:
            for node in nodes:
                node.run, node.runs_alone = None, True
                if node.state != ENDED:
                    self._scheduler.unstart(node)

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
