"""``batched``: one call of a function for many callers."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Coroutine, Sequence
from contextvars import Context
from time import monotonic
from typing import Any, Generic, Protocol, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DeviceError, ExecutorClosedError, NodeCancelledError
from .._handle.handle import Handle
from .._placement.scope import current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.executor import current_runtime
from .._runtime.groups import GroupScope, open_group
from .._runtime.runtime import Runtime
from .._runtime.suspend import Steps, await_on, block_on
from .._runtime.timers import checked_seconds
from .._scheduler.failure import Failure
from .._scheduler.group import Group, PendingCall
from .._scheduler.signal import Event
from .._state.variable import Variable
from .calls import Call, for_the_caller, note_call_ended, refuse_if_closed
from .nesting import replace_leaves, resolved
from .threads import check_plain_function, refuse_coroutine

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Rows = Handle | NDArray[Any] | Sequence[Handle]
# A function of a list of items, or a method.
_OfItems = Callable[[list[_Item]], _Result] | Callable[[Any, list[_Item]], _Result]


class _Decorator(Protocol):
    @overload
    def __call__(self, fn: _OfItems[_Item, _Rows], /) -> Batched[_Item, NDArray[Any]]: ...
    @overload
    def __call__(self, fn: _OfItems[_Item, Sequence[_Result]], /) -> Batched[_Item, _Result]: ...


@overload
def batched(
    fn: _OfItems[_Item, _Rows], *, max_batch_size: int = 32, max_delay: float = 0.0
) -> Batched[_Item, NDArray[Any]]: ...
@overload
def batched(
    fn: _OfItems[_Item, Sequence[_Result]], *, max_batch_size: int = 32, max_delay: float = 0.0
) -> Batched[_Item, _Result]: ...
@overload
def batched(fn: None = None, *, max_batch_size: int = 32, max_delay: float = 0.0) -> _Decorator: ...
def batched(fn: Callable[..., Any] | None = None, *, max_batch_size: int = 32, max_delay: float = 0.0) -> Any:
    """Turn a function of a list of items into an async function of one item. Concurrent calls run as one batch.

    ``fn`` gives a list, array or handle with one entry for each item. It must have no side effects, since a batch
    that raises is split and run again.
    """
    try:
        size = operator.index(max_batch_size)
    except TypeError:
        raise TypeError(f"max_batch_size must be an integer, not {max_batch_size!r}") from None
    if size < 1:
        raise ValueError(f"max_batch_size must be at least 1, not {max_batch_size!r}")
    delay = checked_seconds("max_delay", max_delay)

    def decorate(fn: Callable[..., Any]) -> Batched[Any, Any]:
        check_plain_function("batched", fn)
        return functools.update_wrapper(Batched(fn, size, delay, {}, None), fn, updated=())  # type: ignore[return-value]

    return decorate if fn is None else decorate(fn)


class Batched(Generic[_Item, _Result]):
    def __init__(
        self, fn: Callable[..., Any], size: int, delay: float, queues: dict[Any, _Queue], owner: object
    ) -> None:
        self._fn, self._size, self._delay = fn, size, delay
        # By instance and runtime. A queue exists only while it has work, and holds its instance, so an id will do.
        self._queues, self._owner = queues, owner

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None or self._owner is not None or not hasattr(self._fn, "__get__"):
            return self
        return type(self)(self._fn.__get__(instance, owner), self._size, self._delay, self._queues, instance)

    def __call__(self, item: _Item, /) -> Coroutine[Any, Any, _Result]:
        return await_on(self._outcome(_snapshot(item)))

    def sync(self, item: _Item, /, timeout: float | None = None) -> _Result:
        """The same call from a thread. Raises ``TimeoutError`` after ``timeout`` seconds."""
        if timeout is not None:
            timeout = checked_seconds("timeout", timeout)
        return block_on(self._outcome(_snapshot(item)), timeout, "the batch has not run yet", "Await the call.")

    def _outcome(self, item: Any) -> Steps[_Result]:
        scope = current_scope()
        if scope.stop is not None:
            scope.stop.check()
        runtime = current_runtime(scope)
        key = (id(self._owner), runtime)
        with CALL_LOCK:
            refuse_if_closed(runtime)
            queue = self._queues.get(key)
            if is_new := queue is None:
                forget = functools.partial(self._queues.pop, key)
                queue = self._queues[key] = _Queue(runtime, self._fn, self._size, self._delay, forget)
            assert queue is not None
            if scope.call is not None and scope.call is queue.call:
                raise RuntimeError("a batched function cannot call itself: it would wait for its own batch")
            ticket = queue.add(item, open_group(scope))
        del item
        try:
            if is_new:
                queue.start_batch()
            queue.note_if_full()
            yield ticket.ended
        except BaseException:
            ticket.cancel("the caller left")
            raise
        return ticket.take()  # type: ignore[no-any-return]


def _snapshot(item: Any) -> Any:
    def take(array: Any) -> Any:
        return array.read() if isinstance(array, Variable) else copy.copy(array)

    return replace_leaves(item, (np.ndarray, Handle, Variable), take)


class _Ticket(PendingCall):
    """One caller's item, and then its result."""

    def __init__(self, queue: _Queue, item: Any, caller_group: Group | None) -> None:
        self.queue = queue
        self.item = item
        self.caller_group = caller_group
        self.priority = caller_group.priority if caller_group else 0.0
        self.arrived = monotonic()
        self.ended = Event()
        self.is_pending = True
        self._result: Any = None
        self._failure: Failure | None = None

    def settle(self, result: Any, failure: Failure | None) -> None:
        queue = self.queue
        with CALL_LOCK:
            if not self.is_pending:
                return
            self.is_pending, self.item = False, None
            # An exception object of its own, since each caller adds its frames to the one that it raises.
            self._result, self._failure = result, failure and _retrieved(failure.retrieve())
            queue.remove(self)
        self.ended.set()
        note_call_ended(queue.runtime)

    def cancel(self, reason: str) -> None:
        self.settle(None, Failure(NodeCancelledError(reason)))
        self.queue.stop_if_unwanted()

    def take(self) -> Any:
        if self._failure is not None:
            raise self._failure.retrieve()
        return self._result


def _retrieved(error: BaseException) -> Failure:
    failure = Failure(error)
    failure.retrieved = True
    return failure


class _Queue:
    """Runs one batch at a time. The call lock guards its fields."""

    def __init__(
        self, runtime: Runtime, fn: Callable[..., Any], size: int, delay: float, forget: Callable[[], object]
    ) -> None:
        self.runtime = runtime
        self._fn, self._size, self._delay, self._forget = fn, size, delay, forget
        self._waiting: dict[_Ticket, None] = {}
        self._running: dict[_Ticket, None] | None = None  # once the call has taken its batch
        self._full = Event()
        self.call: Call | None = None

    def add(self, item: Any, caller_group: Group | None) -> _Ticket:
        ticket = _Ticket(self, item, caller_group)
        budget = self.runtime.scheduler.budget
        budget.add_call(ticket)
        budget.unbegun_calls += 1
        self._waiting[ticket] = None
        if self.call is not None:
            self.call.raise_priority(ticket.priority)
        return ticket

    def remove(self, ticket: _Ticket) -> None:
        budget = self.runtime.scheduler.budget
        budget.remove_call(ticket)
        if ticket in self._waiting:
            del self._waiting[ticket]
            budget.unbegun_calls -= 1
        elif self._running is not None:
            self._running.pop(ticket, None)

    def note_if_full(self) -> None:
        if self._delay and len(self._waiting) >= self._size:
            self._full.set()

    def stop_if_unwanted(self) -> None:
        with CALL_LOCK:
            # Under the lock, or the call could take a newcomer's item in between.
            if self.call is not None and not (self._waiting if self._running is None else self._running):
                self.call.cancel("the batch was cancelled, since all its callers have left")

    def start_batch(self) -> None:
        with CALL_LOCK:
            self.call = self._running = None
            if not self._waiting:
                self._forget()
                return
            self._full = Event()
            priority = max(ticket.priority for ticket in self._waiting)
            call = self.call = Call(self.runtime, Context(), Group(None, priority))
        try:
            call.start(functools.partial(self._run, call), is_follow_up=True)
        except ExecutorClosedError as error:
            self._fail(list(self._waiting), error)
            self.start_batch()
        else:
            call.ended.subscribe(functools.partial(self._after_batch, call))

    def _after_batch(self, call: Call) -> None:
        try:
            call.result()
        except NodeCancelledError:
            pass  # before it took a batch. Whoever has come since is served by the next one.
        except BaseException as error:
            self._fail(list(self._waiting), error)
        call.finish()
        self.start_batch()

    def _run(self, call: Call) -> None:
        if self._delay:
            self._wait_for_more()
        with CALL_LOCK:
            call.stop.check()
            batch = sorted(self._waiting, key=lambda ticket: -ticket.priority)[: self._size]
            for ticket in batch:
                del self._waiting[ticket]
            self.runtime.scheduler.budget.unbegun_calls -= len(batch)
            self._running = dict.fromkeys(batch)
        try:
            self._run_or_split(call, batch)
        except BaseException as error:
            self._fail(batch, for_the_caller(error))

    def _wait_for_more(self) -> None:
        with CALL_LOCK:
            if not 0 < len(self._waiting) < self._size:
                return
            left = next(iter(self._waiting)).arrived + self._delay - monotonic()
        if left > 0:
            try:
                block_on((signal for signal in [self._full]), left)
            except TimeoutError:
                pass

    def _run_or_split(self, call: Call, tickets: list[_Ticket]) -> None:
        with CALL_LOCK:
            tickets = [ticket for ticket in tickets if ticket.is_pending]
            items = [ticket.item for ticket in tickets]
        if not tickets:
            return
        began = call.busy_seconds()
        try:
            try:
                with GroupScope(call.priority, shield=False):
                    results = self._fn(items)
                    refuse_coroutine("batched", results)
                    results = resolved(results)
            finally:
                _share(call.busy_seconds() - began, tickets)
        except (DeviceError, ExecutorClosedError):
            raise
        except Exception as error:
            if len(tickets) == 1 or call.stop.make_error is not None:
                self._fail(tickets, error)
                return
        else:
            try:
                entries = _entries(results, len(tickets))
            except (TypeError, ValueError) as error:
                self._fail(tickets, error)
                return
            for ticket, entry in zip(tickets, entries, strict=True):
                ticket.settle(entry, None)
            return
        # Outside the handler, or each caller's error would carry the larger batches' as its context.
        half = len(tickets) // 2
        self._run_or_split(call, tickets[:half])
        self._run_or_split(call, tickets[half:])

    @staticmethod
    def _fail(tickets: list[_Ticket], error: BaseException) -> None:
        failure = _retrieved(error)
        for ticket in tickets:
            ticket.settle(None, failure)


def _share(seconds: float, tickets: list[_Ticket]) -> None:
    with CALL_LOCK:
        for ticket in tickets:
            if ticket.caller_group is not None and ticket.caller_group.account is not None:
                ticket.caller_group.account.charge(0.0, seconds / len(tickets))


def _entries(results: Any, count: int) -> list[Any]:
    # Not a tuple: the two arrays of `return ids, scores` would pass for the results of a batch of two.
    if not isinstance(results, list | np.ndarray):
        raise TypeError(
            f"a batched function must give a list, array or handle with one entry for each item, "
            f"not {type(results).__name__}"
        )
    if (isinstance(results, np.ndarray) and not results.ndim) or len(results) != count:
        given = f"shape {results.shape}" if isinstance(results, np.ndarray) else f"length {len(results)}"
        raise ValueError(f"a batched function must give one entry for each of its {count} items, but gave {given}")
    return [replace_leaves(entry, (np.ndarray, np.void), _detached) for entry in results]


def _detached(array: Any) -> Any:
    """A view would keep the whole batch's memory alive."""
    return array if array.base is None else copy.copy(array) if isinstance(array, np.ndarray) else array.copy()
