"""One runtime's calls: the inbox that callers write to, and the threads that read it and run what may begin."""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable
from time import monotonic, perf_counter
from typing import Any, Protocol

from .._base.locks import fork_safe_lock
from .._runtime.runtime import Runtime
from .._scheduler.group import PendingCall
from .kinds import Kind
from .slots import WATCH_SECONDS, Slots

THREAD_NAME = "asyncexec call"
_MOST_KINDS = 4096

Step = Callable[[], object]


class Runnable(Protocol):
    """What the pool needs of a call that has begun."""

    def hand_to_own_thread(self) -> bool:
        """Needs the lock. False if it has no thread of its own, and needs one of the pool's."""

    def run(self) -> Runnable | None:
        """Gives the call that ran last on this thread, unless that has been ended already."""

    def end(self, now: float) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class CallPool:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.budget = runtime.scheduler.budget
        self.timers = runtime.coordinator.timers
        # Guards the slots, the batches' queues and ``after_unlock``. Its holder waits for nothing, and drops no user's
        # object. It is re-entrant for the sake of finalisers, which the collector may run on any thread.
        self.lock = threading.RLock()
        self.is_locked_here: Callable[[], bool] = self.lock._is_owned  # type: ignore[attr-defined]
        self.slots = Slots(runtime.host.pool.capacity, self.budget)
        self.batch_queues: dict[object, Any] = {}
        self.open_streams: dict[Any, None] = {}
        self.after_unlock: list[Step] = []
        self.kind_of: Callable[..., Kind] = functools.lru_cache(_MOST_KINDS)(Kind)
        self.inbox: deque[Step] = deque()  # each step runs under the lock
        self._has_reader = False  # a thread is on its way to the inbox
        runtime.service.stopped.subscribe(self._shut_down)

    # For callers, who take no lock.

    def register(self, pending: PendingCall, is_follow_up: bool) -> None:
        """Count it as pending work. A closing executor takes only what follows from the work that it has."""
        runtime, budget = self.runtime, self.budget
        # Counted before the test, while closing sets its flag before it counts: so one of the two sees the other.
        budget.calls[pending] = budget.waiting_calls[pending] = None
        if runtime.closed and (runtime.stopped or not is_follow_up):
            self.unregister(pending)
            raise runtime.closed_error()

    def unregister(self, pending: PendingCall) -> None:
        budget = self.budget
        budget.waiting_calls.pop(pending, None)
        budget.calls.pop(pending, None)
        pending.ended.set()
        if self.runtime.closed or budget.line:
            self.runtime.coordinator.notify()

    def send_reader(self) -> None:
        """Have a thread read the inbox, and run what may begin. Raises RuntimeError if none can be started."""
        if self._has_reader:
            return
        try:
            self._has_reader = True
            self.runtime.service.cache.run(self._read_and_serve, THREAD_NAME)
        except BaseException:
            self._has_reader = False
            raise

    def keep_watch(self) -> None:
        """See that the inbox is read, and the slots are looked at, before long."""
        if self._watch not in self.timers.due:
            self.timers.set(self._watch, monotonic() + WATCH_SECONDS)

    def post(self, step: Step) -> None:
        """Have ``step`` run under the lock soon. It starts no thread, so a finaliser may call it."""
        self.inbox.append(step)
        self.timers.set(self.update, 0.0)
        if self.runtime.stopped and not self.runtime.forked:  # the coordinator has gone
            self.update()

    # For the pool's threads and the coordinator.

    def update(self, step: Step | None = None) -> None:
        """Run ``step`` under the lock, and start what may begin then."""
        if step is not None:
            self.inbox.append(step)
        if not self.is_locked_here():  # else a finaliser has interrupted a reader, which goes on
            self._carry_out(*self._advance(None))

    def end(self, call: Runnable) -> None:
        self._carry_out(*self._advance(call))

    def are_workers_idle(self) -> bool:
        """An estimate, read without the runtime's lock."""
        runtime, pool = self.runtime, self.runtime.host.pool
        if len(pool.idle) + pool.blocked < pool.threads or pool.queue.size:
            return False
        return not (runtime.scheduler.inbox and runtime.has_only_host)

    def _advance(self, finished: Runnable | None) -> tuple[list[Runnable], list[Step]]:
        """Gives the calls that need threads, and the steps to take outside the lock."""
        inbox, slots = self.inbox, self.slots
        with self.lock:
            while inbox:
                inbox.popleft()()
            now = perf_counter()
            if finished is not None:
                finished.end(now)
            slots.fill(now)
            # A caller adds to the inbox and then looks at the slots, so this looks at the inbox last.
            while inbox:
                inbox.popleft()()
                slots.fill(perf_counter())
            beginners: list[Any] = slots.beginners
            steps, self.after_unlock, slots.beginners = self.after_unlock, [], []
            beginners = [call for call in beginners if not call.hand_to_own_thread()]
            if slots.line.entries or slots.express:
                self.keep_watch()
        return beginners, steps

    def _carry_out(self, beginners: list[Runnable], steps: list[Step]) -> None:
        for step in steps:
            step()
        steps.clear()
        while beginners:
            call = beginners.pop(0)
            try:
                self.runtime.service.cache.run(functools.partial(self._serve, [call]), THREAD_NAME)
            except RuntimeError as error:
                error.add_note("asyncexec: the call needs another thread")
                call.fail(error)
                more, steps = self._advance(call)
                self._carry_out([], steps)
                beginners += more

    def _read_and_serve(self) -> Step:
        self._has_reader = False
        return self._serve([])

    def _serve(self, beginners: list[Runnable]) -> Step:
        """Run calls for as long as there are some that may begin."""
        finished = beginners.pop().run() if beginners else None
        while True:
            beginners, steps = self._advance(finished)
            if not beginners:
                return functools.partial(self._carry_out, beginners, steps)
            finished = beginners.pop(0)
            self._carry_out(beginners, steps)
            finished = finished.run()

    def _watch(self) -> None:
        self.update(lambda: self.slots.watch(perf_counter(), self.are_workers_idle()))

    def _shut_down(self) -> None:
        """After a normal close only idle streams are left. After a breakdown, anything may be."""
        for pending in self.budget.waiting_calls.copy():
            pending.cancel("the call was cancelled, since its executor has stopped")
        for stream in self.open_streams.copy():
            stream.shut_down()
        self.update()


def pool_of(runtime: Runtime) -> CallPool:
    pool: CallPool | None = runtime.call_pool
    if pool is None:
        with _MAKING:
            pool = runtime.call_pool = runtime.call_pool or CallPool(runtime)
    return pool


_MAKING = fork_safe_lock()
