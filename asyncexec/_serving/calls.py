"""One run of a user's function on a thread of the executor, where it can wait, give way and be cancelled."""

from __future__ import annotations

import functools
import inspect
import sys
import time
from collections.abc import Callable
from contextvars import Context
from queue import Empty
from threading import get_ident
from time import perf_counter
from types import CoroutineType, FunctionType
from typing import Any

import numpy as np

from .._base import trees
from .._base.errors import Cancelled, NodeCancelledError, logger
from .._base.thread_modes import float_mode, swap_float_mode
from .._handle.handle import Handle
from .._placement.scope import Scope, current_scope, set_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.groups import cancel_work
from .._runtime.pool import this_worker
from .._runtime.records import ServingRecord
from .._runtime.suspend import Steps
from .._scheduler.group import Account, Group, Stop
from .._scheduler.node import RUNNING
from .._scheduler.signal import Event
from .call_pool import CallPool, Runnable
from .kinds import Signature
from .slots import SlotHolder

# While more calls compute than there are workers, each asks this often whether to give way.
_LOOK_SECONDS = 0.0003
# After a pause that nobody ended, it computes this long.
_SLICE_SECONDS = 0.005

_ASYNC_FLAGS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_PLAIN_RESULTS = frozenset([type(None), bool, int, float, str, bytes, np.ndarray, np.float32, np.float64, np.int64])

_cpu_clock_of: Callable[[int], int | None] = getattr(time, "pthread_getcpuclockid", lambda thread: None)


class Call(SlotHolder):
    record_kind = "call"

    def __init__(
        self,
        pool: CallPool,
        function: Callable[[], Any],
        signature: Signature,
        context: Context,
        group: Group,
        stop: Stop,
    ) -> None:
        assert group.account is not None
        SlotHolder.__init__(self, group, group.account, pool.kind_of(signature, group.account.kind))
        self.pool = pool
        self.stop = stop
        self.ended = Event()
        self._float_mode = float_mode()  # its caller's, and not whichever the thread was left in
        self.made_at = perf_counter()
        self._work: tuple[Callable[[], Any], Context] | None = function, context
        self._outcome: list[tuple[Any, BaseException | None]] = []  # whoever pops it has it
        self.batch_queue: Any = None  # that of the batch which this is, or which waits for this
        self.waits_elsewhere = False  # its next wait is for a batch
        self._is_awaited, self._has_ended = True, False
        self._thread = 0
        self._waits = 0  # several, if it runs an event loop of its own
        self._next_look = self._waiting_since = 0.0
        self.record: ServingRecord | None = None
        if profiles := pool.runtime.profiles:
            self.record = ServingRecord(self.record_kind, signature[0], profiles, self.made_at)

    # For the caller.

    def outcome(self, scope: Scope) -> Steps[Any]:
        """Submit it, and give what the function returns or raises. Giving up on this wait cancels the call."""
        try:
            self.submit(scope)
            yield self.ended
            result, error = self._outcome.pop()
        except BaseException:
            self.abandon()
            raise
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # or this frame, which the traceback holds, would close a cycle

    def submit(self, scope: Scope) -> None:
        pool = self.pool
        if scope.call is not None and (parent := running_call(scope, pool)) is not None:
            self.parent, self.batch_queue = parent, parent.batch_queue
        elif scope.kernel is not None and scope.kernel.state == RUNNING:
            self.is_exempt = True
        pool.register(self, self.is_exempt or self.parent is not None)
        pool.inbox.append(self.enter_line)
        if pool.slots.might_begin(self):
            self._send_reader()
        else:
            pool.keep_watch()

    def _send_reader(self) -> None:
        self.pool.send_reader()

    def abandon(self) -> None:
        self.cancel("the call was cancelled, since nobody waits for it any more")
        self.disown()

    def disown(self) -> None:
        """Nobody will ask for the outcome, so an error in it is logged."""
        self._is_awaited = False
        if self.ended.waiters is None:
            self._drop_outcome()

    def cancel(self, reason: str) -> None:
        with CALL_LOCK:  # so that the several nodes of one op are all refused, or none is
            self.stop.make_error = self.stop.make_error or functools.partial(Cancelled, reason)
        self.pool.post(self._withdraw)
        if self._may_have_nodes():
            cancel_work(self.group)

    def _may_have_nodes(self) -> bool:
        return bool(self.began_at)

    # Under the pool's lock.

    def enter_line(self) -> None:
        if self.stop.make_error is not None:
            self._withdraw()
        else:
            self.pool.slots.add(self, perf_counter())

    def _withdraw(self) -> None:
        pool = self.pool
        pool.after_unlock.append(self.stop.set)
        if self.began_at:
            pool.slots.resume(self)  # so that it can raise
        elif not self._has_ended:
            pool.slots.withdraw(self)
            assert self.stop.make_error is not None
            self.fail(self.stop.make_error())
            self.end(perf_counter())

    def hand_to_own_thread(self) -> bool:
        return False

    def fail(self, error: BaseException) -> None:
        self._outcome.append((None, for_the_caller(error)))

    def end(self, now: float) -> None:
        self._has_ended = True
        if self.began_at:
            self.pool.slots.end(self, now)
            if self._thread:
                self.kind.learn(self.seconds_used(), self._outcome[0][1] is not None)
        self.account.note_wait((self.began_at or now) - self.made_at)
        if self.record is not None:
            error, self.record.requests = self._outcome[0][1], self.account.requests
            self.record.publish(self.began_at, now, None if error is None else type(error))
        self._thread, self.parent = 0, None
        self.pool.after_unlock.append(self._announce)

    def _announce(self) -> None:
        self._work = None
        self.pool.unregister(self)
        if not self._is_awaited:
            self._drop_outcome()

    def _drop_outcome(self) -> None:
        try:
            _, error = self._outcome.pop()
        except IndexError:
            return
        if error is not None and not isinstance(error, NodeCancelledError):
            logger.error("A call on an executor's thread failed after its caller had left", exc_info=error)

    # On its thread.

    def run(self) -> Runnable | None:
        assert self._work is not None
        (function, context), self._work = self._work, None
        self._thread = thread = get_ident()
        self.cpu_clock, self.sample = _cpu_clock_of(thread), None
        try:
            self._outcome.append((context.run(self._run_inside, function), None))
        except BaseException as error:
            self.fail(error)
            cancel_work(self.group)
        return self

    def _run_inside(self, function: Callable[[], Any]) -> Any:
        self.stop.check()
        enter_call_scope(self.pool, self.group, self.stop, self)
        threads_mode = swap_float_mode(self._float_mode)
        try:
            return function()
        finally:
            swap_float_mode(threads_mode)
            self.group.open = False

    # For the code inside.

    def current(self) -> Call | None:
        return None if self._has_ended else self

    def is_pending_on(self, runtime: Any) -> bool:
        return not self._has_ended and runtime is self.pool.runtime

    def holds_up_close(self) -> bool:
        return self.pool.runtime.closed and not self._has_ended

    def before_op(self) -> None:
        if self.stop.make_error is not None:
            raise_if_stopped()
        slots = self.pool.slots
        if len(slots.computing) > slots.workers and (now := perf_counter()) >= self._next_look:
            self._next_look = now + _LOOK_SECONDS
            self._give_way(now)

    def _is_on_own_thread(self) -> bool:
        """False too in a finaliser that may not wait, or may not touch the slots."""
        runtime = self.pool.runtime
        is_own = self._thread == get_ident() and not runtime.forked
        return is_own and runtime.may_wait() and not self.pool.is_locked_here()

    def _give_way(self, now: float) -> None:
        if self._waits or not self._is_on_own_thread():
            return
        pool = self.pool
        with pool.lock:
            pause = None if self.stop.make_error is not None else pool.slots.pause(self, now)
        if pause is None:
            return
        wakeup, seconds = pause
        self._waits += 1  # a finaliser that waits here must leave the slots alone
        try:
            wakeup.get(timeout=seconds)
        except Empty:
            self._next_look = perf_counter() + _SLICE_SECONDS
        self._waits -= 1
        with pool.lock:
            pool.slots.resume(self)
            self.computing_since = perf_counter()
            self.account.note_wait(self.computing_since - now)
        if self.record is not None:
            self.record.waits.append(("giving way", now, self.computing_since))
        raise_if_stopped()

    def begin_wait(self) -> None:
        if not self._is_on_own_thread():
            return
        self._waits += 1
        if self._waits == 1:
            pool, self._waiting_since = self.pool, perf_counter()
            is_elsewhere = self.waits_elsewhere or pool.are_workers_idle()
            pool.update(lambda: pool.slots.begin_wait(self, perf_counter(), is_elsewhere))

    def end_wait(self) -> None:
        if not (self._waits and self._is_on_own_thread()):
            return
        self._waits -= 1
        if not self._waits:
            with self.pool.lock:
                self.pool.slots.end_wait(self, now := perf_counter())
            if self.record is not None:
                reason = "waiting for a batch" if self.waits_elsewhere else "waiting for results"
                self.record.waits.append((reason, self._waiting_since, now))


def enter_call_scope(pool: CallPool, group: Group, stop: Stop, call: Any) -> None:
    """For good, since the context is a copy that the call owns."""
    set_scope(current_scope().for_call(pool.runtime, group, stop, call))
    if sniffio := sys.modules.get("sniffio"):
        sniffio.current_async_library_cvar.set(None)  # the caller's context may name its loop's library


def group_for_call(scope: Scope) -> Group:
    """Outside a request a call has an account of its own."""
    outer = None if scope.group is None else scope.group.innermost_open()
    if outer is None:
        return Group(None, 0.0, Account(None))
    return Group(outer, outer.priority, outer.account or Account(None))


def running_call(scope: Scope, pool: CallPool) -> Call | None:
    """The call of this pool that the code is part of, if it has not ended."""
    call: Call | None = scope.call and scope.call.current()  # type: ignore[assignment]
    return call if call is not None and call.pool is pool else None


def raise_if_stopped() -> None:
    scope = current_scope()
    # Without a group the library is doing something of its own, and on a worker this is a kernel's copy of the context.
    if scope.stop is not None and scope.group is not None and this_worker.pool is None:
        scope.stop.check()


def for_the_caller(error: BaseException) -> BaseException:
    """``Cancelled`` must not leave its call: it would end a task that nobody has cancelled."""
    if isinstance(error, Cancelled) or (isinstance(error, BaseExceptionGroup) and error.split(Cancelled)[1] is None):
        return NodeCancelledError(str(error))
    return error


def check_plain_function(name: str, fn: Any) -> None:
    if not callable(fn):
        hint = f" Write {name}(fn, *args), not {name}(fn(*args))." if name != "batched" else ""
        raise TypeError(f"{name}() takes a function, not {type(fn).__name__}.{hint}")
    if type(fn) is FunctionType and not fn.__code__.co_flags & _ASYNC_FLAGS:
        return
    for target in fn, type(fn).__call__:
        if inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target):
            raise TypeError(f"{name}() takes an ordinary function, not an async def: it runs on a thread with no loop")


def opened(name: str, result: Any) -> Any:
    """What a user's function gave, with each handle in it as ``await`` would give it."""
    if type(result) in _PLAIN_RESULTS:
        return result
    if type(result) is tuple and _PLAIN_RESULTS.issuperset(map(type, result)):
        return result
    if type(result) is CoroutineType:
        result.close()
        raise TypeError(f"the function given to {name}() returned a coroutine, but its thread has no event loop")
    return trees.replace(result, Handle, Handle.resolve)
