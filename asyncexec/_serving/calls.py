"""Running a user's function on a thread of the executor, where it can wait, give way and be cancelled.

A call is no node. It would count against the limits that its own ops wait for, and would make the executor look busy
to the ops that run on their caller only while it is idle.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from contextvars import Context
from queue import Empty, SimpleQueue
from threading import get_ident
from time import perf_counter, thread_time
from typing import Any, cast

from .._base.errors import Cancelled, NodeCancelledError, logger
from .._placement.scope import current_scope, enter_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.executor import current_executor
from .._runtime.groups import cancel_work
from .._runtime.pool import WorkerPool, this_worker
from .._runtime.runtime import Runtime
from .._runtime.suspend import Steps
from .._scheduler.group import Account, Group, PendingCall, Stop
from .._scheduler.signal import Event
from .places import Claimant, Places

# How long a thread outlasts its last call.
_IDLE_SECONDS = 0.5
# While others wait for a place, a call asks this often whether to give way.
_LOOK_SECONDS = 0.0003
# A call that waits for a place may hold a user's lock on which all the holders are blocked. So when nothing has moved
# for this long it goes on without one. That is then likely to recur, so for a while calls hardly wait at all.
_STUCK_SECONDS = 0.25
_WARY_SECONDS = 2.0
_WARY_STUCK_SECONDS = 0.002


class _Threads:
    """The places and the idle threads of one runtime, which it must not keep alive."""

    def __init__(self, runtime: Runtime) -> None:
        self.places = Places(runtime.host.pool.capacity)
        self.places.holders = runtime.scheduler.budget.computing_calls
        self.wary_until = 0.0
        # A runtime that stops puts None in every idle wakeup of its pools.
        pool = WorkerPool(runtime, "CPU:0 calls", 0)
        self.idle = cast("list[SimpleQueue[Call | None]]", pool.idle)
        runtime.pools.append(pool)


_threads_of: weakref.WeakKeyDictionary[Runtime, _Threads] = weakref.WeakKeyDictionary()


def _threads(runtime: Runtime) -> _Threads:
    threads = _threads_of.get(runtime)
    if threads is None:
        with CALL_LOCK:
            threads = _threads_of.get(runtime) or _threads_of.setdefault(runtime, _Threads(runtime))
    return threads


def refuse_if_closed(runtime: Runtime, is_follow_up: bool = False) -> None:
    """Needs the call lock. Work that is pending may still add to itself."""
    if runtime.closed and (runtime.stopped or not (is_follow_up or current_scope().in_kernel())):
        raise runtime.closed_error()


def note_call_ended(runtime: Runtime) -> None:
    if runtime.closed or runtime.scheduler.budget.line:
        runtime.coordinator.notify()


class Call(Claimant, PendingCall):
    """One context and one group, in which functions run one after another: just one, unless it is a stream."""

    def __init__(self, runtime: Runtime, context: Context, caller_group: Group | None) -> None:
        account = caller_group.account if caller_group else None
        super().__init__(caller_group.priority if caller_group else 0.0, account or Account(None))
        self._has_own_account = account is None
        self.runtime = runtime
        self.caller_group = caller_group
        self.group = Group(caller_group, self.priority, self.account)
        self.stop = Stop(None)
        self.ended = Event()
        self.is_pending = False
        self._context = context
        self._has_entered = False
        self._threads = _threads(runtime)
        self._places = self._threads.places
        self._functions: list[Callable[[], Any]] = []
        self._must_run = False
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._is_awaited = True
        self._thread = 0
        self._waits = 0  # several, if it runs an event loop of its own
        self._cpu_mark = self._next_look = 0.0
        self._executor: object = None  # held while it runs, since an executor that is dropped ends its threads

    # For the caller.

    def start(self, function: Callable[[], Any], *, is_follow_up: bool = False, must_run: bool = False) -> None:
        """With ``must_run`` no cancellation keeps it from starting, and it may be added to a call that is pending."""
        budget = self.runtime.scheduler.budget
        with CALL_LOCK:
            refuse_if_closed(self.runtime, is_follow_up or must_run)
            self._functions.append(function)
            self._must_run = must_run
            if self.is_pending:
                return
            if self._has_own_account and self._has_entered:
                self.account = self.group.account = Account(None)  # each step of a stream is as young as it is
            self.is_pending, self.has_begun, self._is_awaited = True, False, True
            self.cpu_seconds = self.placed_seconds = 0.0
            self.ended = Event()
            budget.add_call(self)
            budget.unbegun_calls += 1
            self._places.join_line(self)
            beginners = self._fill()
        _begin(beginners)

    def outcome(self) -> Steps[Any]:
        """What the function returns or raises. Giving up on this wait cancels the call."""
        try:
            yield self.ended
        except BaseException:
            self.abandon()
            raise
        return self.result()

    def result(self) -> Any:
        """Once, after it has ended."""
        assert self._outcome is not None
        (result, error), self._outcome = self._outcome, None
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # or this frame, which the traceback holds, would close a cycle

    def abandon(self) -> None:
        self.cancel("the call was cancelled, since nobody waits for it any more")
        self.disown()

    def disown(self) -> None:
        """Nobody will ask for the outcome, so an error in it is logged."""
        with CALL_LOCK:
            self._is_awaited = False
            outcome, self._outcome = self._outcome, None
        if outcome is not None:
            _log_unretrieved(outcome[1])

    def cancel(self, reason: str) -> None:
        with CALL_LOCK:
            if self.stop.make_error is not None:
                return
            self.stop.make_error = functools.partial(Cancelled, reason)
            ended = None
            if self.ticket and self.has_begun:
                self._places.give(self)  # so that it can raise
            elif self.ticket and not self._must_run:
                self.ticket = 0
                self.runtime.scheduler.budget.unbegun_calls -= 1
                ended = self._end(None, NodeCancelledError(reason))
        self.stop.set()
        if self._has_entered or self.has_begun:
            cancel_work(self.group)
        if ended is not None:
            self._announce(ended)

    def raise_priority(self, priority: float) -> None:
        """Needs the call lock."""
        if priority > self.priority:
            self.priority = self.group.priority = priority
            if self.ticket:
                self._places.join_line(self)

    # For the code inside.

    def is_pending_on(self, runtime: Any) -> bool:
        return self.is_pending and runtime is self.runtime

    def holds_up_close(self) -> bool:
        return self.runtime.closed and self.is_pending

    def busy_seconds(self) -> float:
        with CALL_LOCK:
            self._charge()
        return self.account.busy_seconds()

    def before_op(self) -> None:
        if self.stop.make_error is not None:
            raise_if_stopped()
        if self._places.are_contended and (now := perf_counter()) >= self._next_look:
            self._next_look = now + _LOOK_SECONDS
            self._consider_giving_way(now)

    def _is_on_own_thread(self) -> bool:
        return self._thread == get_ident() and self.runtime.may_wait() and not self.runtime.forked

    def _consider_giving_way(self, now: float) -> None:
        if self._waits or not self._is_on_own_thread():
            return
        places = self._places
        with CALL_LOCK:
            places.moved_at = now
            self._charge()
            if self.stop.make_error is not None or not places.should_give_way(self):
                return
            del places.holders[self]
            places.join_line(self)
            beginners = self._fill()
        _begin(beginners)
        self._wait_for_place()
        raise_if_stopped()

    def leave_place(self) -> None:
        if not self._is_on_own_thread():
            return
        self._waits += 1
        if self._waits == 1 and self in self._places.holders:
            with CALL_LOCK:
                self._charge()
                del self._places.holders[self]
                beginners = self._fill()
            _begin(beginners)

    def return_to_place(self) -> None:
        if not (self._waits and self._is_on_own_thread()):
            return
        self._waits -= 1
        if self._waits:
            return
        with CALL_LOCK:
            if self.stop.make_error is None:
                self._places.join_line(self)
            else:
                self._places.give(self)
            beginners = self._fill()
        _begin(beginners)
        self._wait_for_place()

    def _wait_for_place(self) -> None:
        patience = _WARY_STUCK_SECONDS if perf_counter() < self._threads.wary_until else _STUCK_SECONDS
        self._waits += 1  # a finaliser that runs here must not give up a place that the call does not have
        while True:
            try:
                self.wakeup.get(timeout=patience)
                break
            except Empty:
                pass
            with CALL_LOCK:
                if self.ticket and perf_counter() - self._places.moved_at >= patience:
                    self._places.give(self)
                    self._places.are_contended = True
                    if patience == _STUCK_SECONDS:
                        self._threads.wary_until = perf_counter() + _WARY_SECONDS
        self._waits -= 1
        self._cpu_mark = thread_time()

    def _charge(self) -> None:
        """Needs the call lock."""
        if self not in self._places.holders:
            return
        now, cpu = perf_counter(), thread_time()
        self.account.charge(0.0, now - self.placed_at)
        self.placed_seconds += now - self.placed_at
        self.cpu_seconds += cpu - self._cpu_mark
        self.placed_at, self._cpu_mark = now, cpu

    # For its thread.

    def _fill(self) -> list[Call]:
        """Needs the call lock. Gives the calls that begin and found no idle thread."""
        beginners = cast("list[Call]", self._places.fill())
        self.runtime.scheduler.budget.unbegun_calls -= len(beginners)
        idle = self._threads.idle
        while beginners and idle and not self.runtime.stopped:
            idle.pop().put(beginners.pop(0))
        return beginners

    def run(self, wakeup: SimpleQueue[Call | None]) -> None:
        self._thread, self._waits, self._cpu_mark = get_ident(), 0, thread_time()
        while True:
            result, error = self._context.run(self._run_next)
            if error is not None:
                cancel_work(self.group)
            with CALL_LOCK:
                if not self._functions:
                    self._charge()
                    self._places.holders.pop(self, None)
                    # Idle before anyone hears of the end, so that their next call finds this thread.
                    self._threads.idle.append(wakeup)
                    is_awaited = self._is_awaited
                    ended = self._end(result, error)
                    beginners = self._fill()
                    break
            _log_unretrieved(error)
        if not is_awaited:
            _log_unretrieved(error)
        del result, error
        self._announce(ended)
        _begin(beginners)

    def _run_next(self) -> tuple[Any, BaseException | None]:
        try:
            with CALL_LOCK:
                function = self._functions.pop(0)
                is_optional = not self._must_run or bool(self._functions)
            if not self._has_entered:
                self._enter()
            if is_optional:
                self.stop.check()
            if self._executor is None:
                self._executor = current_executor()
            return function(), None
        except BaseException as error:
            return None, for_the_caller(error)

    def _enter(self) -> None:
        self._has_entered = True
        enter_scope(
            runtime=self.runtime,
            group=self.group,
            no_blocking=False,
            tracer=None,
            before_op=self.before_op,
            stop=self.stop,
            call=self,
        )
        if sniffio := sys.modules.get("sniffio"):
            sniffio.current_async_library_cvar.set(None)  # the caller's context may name its loop's library

    def finish(self) -> None:
        """Its work is done. The context refers back to this call, so let go of it."""
        self.group.open = False
        self._context, self._has_entered = Context(), False

    def fail_to_begin(self, error: RuntimeError) -> None:
        error.add_note("asyncexec: to_thread() needs another thread")
        with CALL_LOCK:
            del self._places.holders[self]
            ended = self._end(None, error)
            beginners = self._fill()
        self._announce(ended)
        _begin(beginners)

    def _end(self, result: Any, error: BaseException | None) -> Event:
        """Needs the call lock."""
        self.runtime.scheduler.budget.remove_call(self)
        self._functions.clear()
        self.is_pending, self._thread, self._executor = False, 0, None
        self._outcome = (result, error) if self._is_awaited else None
        return self.ended

    def _announce(self, ended: Event) -> None:
        ended.set()
        note_call_ended(self.runtime)


def raise_if_stopped() -> None:
    scope = current_scope()
    # Without a group the library is doing something of its own, and on a worker this is a kernel's copy of the context.
    if scope.stop is not None and scope.group is not None and this_worker.pool is None:
        scope.stop.check()


def for_the_caller(error: BaseException) -> BaseException:
    """``Cancelled`` must not leave its call: it would end a task that nobody has cancelled."""
    return NodeCancelledError(*error.args) if isinstance(error, Cancelled) else error


def _log_unretrieved(error: BaseException | None) -> None:
    if error is not None and not isinstance(error, NodeCancelledError):
        logger.error("A call on an executor's thread failed after its caller had left", exc_info=error)


def _begin(calls: list[Call]) -> None:
    for call in calls:
        wakeup: SimpleQueue[Call | None] = SimpleQueue()
        wakeup.put(call)
        try:
            call.runtime.service.start_thread(functools.partial(_serve, call.runtime, wakeup), "asyncexec call")
        except RuntimeError as error:
            call.fail_to_begin(error)


def _serve(runtime: Runtime, wakeup: SimpleQueue[Call | None]) -> None:
    idle = _threads(runtime).idle
    while not (runtime.stopped and wakeup.empty()):
        try:
            call = wakeup.get(timeout=_IDLE_SECONDS)
        except Empty:
            with CALL_LOCK:
                if wakeup.empty() and not runtime.stopped:
                    idle.remove(wakeup)
                    return
            continue
        if call is not None:
            call.run(wakeup)
            del call
