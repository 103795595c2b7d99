"""The thread that keeps the scheduler up to date while every worker is inside a kernel.

While all the host's workers are inside long built-in kernels, it also runs the short ones. Otherwise each node of a
small request would wait for a long kernel of every other caller. And it runs the runtime's timers.

Once nobody holds the executor, nobody can close it. So its threads then end whenever it is idle, and the next call on
one of its handles starts them again.
"""

from __future__ import annotations

import _thread
import math
import threading
import weakref
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter
from typing import Any, Protocol

from .._scheduler.node import Node
from .._scheduler.signal import Event, wake_all
from .call_lock import CALL_LOCK
from .kernel_call import run_node
from .pool import PoolOwner, WorkerPool
from .thread_cache import IDLE_SECONDS
from .timers import Timers

# While callers wait for room, look this often: a dying value cannot wake it, and an admitted caller may be gone.
_TICK_SECONDS = 0.05


class CoordinatorOwner(PoolOwner, Protocol):
    closed: bool

    def try_to_rest(self) -> bool: ...

    def mark_live(self) -> None: ...

    def start_threads(self) -> None: ...


class Coordinator:
    def __init__(
        self, runtime: CoordinatorOwner, host_pool: WorkerPool, executor: object, wakeup: SimpleQueue[object]
    ) -> None:
        self._runtime = runtime
        self._pool = host_pool
        self._wakeup = wakeup
        self._turn: tuple[Event | None, float] = (None, 0.0)  # the admitted caller, and since when
        self.is_resting = False  # the runtime has no threads. Guarded by CALL_LOCK, as is the next.
        self._may_restart = False
        self.timers = Timers(self.notify)
        self.watch(executor)

    def watch(self, executor: object) -> None:
        # The callback is built in, since one in Python would swallow a Ctrl-C.
        self.executor: weakref.ref[Any] = weakref.ref(executor, self._wakeup.put)

    def notify(self) -> None:
        if self._wakeup.empty():
            self._wakeup.put(None)
        if self.is_resting:
            self._end_rest()

    def rest(self) -> None:
        """Call with CALL_LOCK held."""
        self.is_resting = self._may_restart = True

    def _end_rest(self) -> None:
        with CALL_LOCK:
            if self.is_resting:
                self._runtime.mark_live()
                # Unlike threading's, this start does not wait, which the holder of the lock must not.
                _thread.start_new_thread(self._restart, ())
                self.is_resting = False

    def _restart(self) -> None:
        with CALL_LOCK:  # after a Ctrl-C in _end_rest, a second thread comes here
            is_first, self._may_restart, self.is_resting = self._may_restart, False, False
        if is_first:
            try:
                self._runtime.start_threads()
            except RuntimeError:
                pass  # every wait has been given the error

    def _patience(self) -> float:
        budget = self._runtime.scheduler.budget
        if budget.wanting_room or budget.line or self._runtime.closed:
            return _TICK_SECONDS
        return IDLE_SECONDS if self.executor() is None else math.inf

    def serve(self) -> bool:
        """True once the runtime has stopped, and False if it only rests."""
        runtime = self._runtime
        budget = runtime.scheduler.budget
        while not runtime.stopped:
            patience = min(self.timers.run_due(), self._patience())
            try:
                self._wakeup.get(timeout=patience if patience < threading.TIMEOUT_MAX else None)
            except Empty:
                if self.executor() is None and not self.timers.due and runtime.try_to_rest():
                    return False
            with runtime.lock:
                if budget.admitted is not self._turn[0]:
                    self._turn = (budget.admitted, monotonic())
                elif budget.admitted is not None and monotonic() - self._turn[1] > _TICK_SECONDS:
                    budget.end_turn(budget.admitted)
                runtime.scheduler.absorb()
                woken = runtime.wake_workers()
            wake_all(woken)
            self._run_short_node()
        return True

    def short_node(self) -> Node | None:
        """A short node that no worker can take soon. Needs the runtime's lock."""
        pool, budget = self._pool, self._runtime.scheduler.budget
        if pool.in_long_kernels < pool.capacity or budget.bytes >= budget.max_bytes:
            return None
        return pool.queue.find(lambda node: node.plan.is_short and node.stages is None)

    def _run_short_node(self) -> None:
        runtime, pool = self._runtime, self._pool
        if pool.in_long_kernels < pool.capacity:
            return
        with runtime.lock:
            if (node := self.short_node()) is None:
                return
            pool.queue.take(node)
            runtime.scheduler.start(node)
        start = perf_counter()
        outcomes = [run_node(node)]
        end = perf_counter()
        with runtime.lock:
            pool.busy_seconds += end - start
            runtime.finish((node,), outcomes, f"{pool.name} coordinator", start, end)
            runtime.scheduler.absorb()
            woken = runtime.wake_workers()  # which notifies again if there is another
        wake_all(woken)
