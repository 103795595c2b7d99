"""``batched``: one call of a function for many callers."""

from __future__ import annotations

import copy
import functools
import math
import numbers
import operator
from collections.abc import Callable, Coroutine, Hashable, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from .._base import trees
from .._base.device_spec import DeviceSpec
from .._base.errors import DeviceError, ExecutorClosedError
from .._base.thread_modes import float_mode, swap_float_mode
from .._handle.handle import Handle
from .._handle.waiting import current_values
from .._placement.policy import DevicePolicy
from .._placement.scope import changed_scope, current_scope
from .._runtime import waits
from .._runtime.executor import current_runtime
from .._runtime.groups import GroupScope, open_group
from .._runtime.suspend import Steps, await_on, block_on
from .._runtime.timers import checked_seconds
from .._scheduler.node import RUNNING
from .._state.variable import Variable
from .batch_queue import BatchCall, BatchQueue, Limits, Ticket, fail
from .call_pool import pool_of
from .calls import check_plain_function, for_the_caller, opened, running_call
from .kinds import signature_of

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
    fn: _OfItems[_Item, _Rows],
    *,
    max_batch_size: int = 32,
    max_delay: float = 0.0,
    key: Callable[[Any], Hashable] | None = None,
    cost: Callable[[Any], float] | None = None,
    max_batch_cost: float | None = None,
) -> Batched[_Item, NDArray[Any]]: ...
@overload
def batched(
    fn: _OfItems[_Item, Sequence[_Result]],
    *,
    max_batch_size: int = 32,
    max_delay: float = 0.0,
    key: Callable[[Any], Hashable] | None = None,
    cost: Callable[[Any], float] | None = None,
    max_batch_cost: float | None = None,
) -> Batched[_Item, _Result]: ...
@overload
def batched(
    fn: None = None,
    *,
    max_batch_size: int = 32,
    max_delay: float = 0.0,
    key: Callable[[Any], Hashable] | None = None,
    cost: Callable[[Any], float] | None = None,
    max_batch_cost: float | None = None,
) -> _Decorator: ...
def batched(
    fn: Callable[..., Any] | None = None,
    *,
    max_batch_size: int = 32,
    max_delay: float = 0.0,
    key: Callable[[Any], Hashable] | None = None,
    cost: Callable[[Any], float] | None = None,
    max_batch_cost: float | None = None,
) -> Any:
    """Turn a function of a list of items into an async function of one item, whose concurrent calls run as one batch.

    Use it as a decorator, with or without options, for work that costs little more for many callers than for one. A
    lone call starts at once, and calls that arrive while a batch runs form the next. A batch runs as a call of
    ``to_thread`` does, one at a time for each function, instance and executor. Callers share one only if their
    ``device``, ``device_policy`` and ``numpy.errstate`` are equal, and those then apply. No other context variable
    does.

    A batch that raises is split and run again until only the callers at fault get the error, so ``fn`` must have no
    side effects. Each attempt gets the items as they were at the call: arrays, handles, tuples, lists, dicts, sets and
    dataclasses are copied, and other objects are passed as they are. An item joins a batch once its handles are
    computed.

    Args:
        fn: A function or method that takes a list of items, and gives a list, array or handle with an entry for each.
        max_batch_size: The most items in one batch.
        max_delay: The seconds for which an item may wait for others, unless its batch is full.
        key: A function of an item that gives something hashable, such as its shape. Only items with equal keys share a
            batch. It runs on the caller.
        cost: A function of an item that gives a number, such as its length. It runs on the caller.
        max_batch_cost: The most that the costs in one batch may add up to. An item that costs more runs alone.

    Returns:
        A function ``f``. ``await f(item)`` gives that item's entry, with its handles as ``await`` would give them, and
        ``f.sync(item, timeout=None)`` does the same from a thread.

    Raises:
        TypeError: ``fn`` is an ``async def``, or an option has the wrong type.
        ValueError: An option is out of range, or ``max_batch_cost`` is given without ``cost``.

    Examples:
        >>> import asyncio, numpy as np, asyncexec as ae
        >>> @ae.batched(key=len)
        ... def totals(rows):
        ...     return np.stack(rows).sum(axis=1).tolist()
        >>> async def main():
        ...     return await asyncio.gather(totals([1, 2]), totals([3, 4]), totals([5, 6, 7]))
        >>> asyncio.run(main())
        [3, 7, 18]
    """
    try:
        size = operator.index(max_batch_size)
    except TypeError:
        raise TypeError(f"max_batch_size must be an integer, not {max_batch_size!r}") from None
    if size < 1:
        raise ValueError(f"max_batch_size must be at least 1, not {max_batch_size!r}")
    for name, function in ("key", key), ("cost", cost):
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function of an item, not {function!r}")
    most_cost = math.inf if max_batch_cost is None else _checked_cost("max_batch_cost", max_batch_cost)
    if max_batch_cost is not None and cost is None:
        raise ValueError("max_batch_cost needs cost, a function that gives each item's cost")
    limits = Limits(size, most_cost, checked_seconds("max_delay", max_delay))

    def decorate(fn: Callable[..., Any]) -> Any:
        check_plain_function("batched", fn)
        return functools.update_wrapper(Batched(fn, _Options(limits, key, cost), None), fn, updated=())

    return decorate if fn is None else decorate(fn)


def _checked_cost(name: str, cost: Any) -> float:
    if isinstance(cost, bool) or not isinstance(cost, numbers.Real):
        raise TypeError(f"{name} must be a number, not {cost!r}")
    if not float(cost) >= 0:
        raise ValueError(f"{name} must be zero or more, not {cost!r}")
    return float(cost)


@dataclass(frozen=True, eq=False)
class _Options:
    """One for each decorated function, which its identity stands for."""

    limits: Limits
    key: Callable[[Any], Hashable] | None
    cost: Callable[[Any], float] | None


@dataclass(frozen=True, slots=True)
class _Settings:
    """The callers' scopes that apply to their batch."""

    device: DeviceSpec | None
    policy: DevicePolicy | None
    errstate: tuple[tuple[str, Any], ...]
    float_mode: int
    errcall: Any = field(hash=False)


class _Key(NamedTuple):
    settings: _Settings
    users: Hashable


class Batched(Generic[_Item, _Result]):
    """What ``batched`` gives."""

    def __init__(self, fn: Callable[..., Any], options: _Options, owner: object) -> None:
        self._fn, self._options, self._owner = fn, options, owner
        self._name = options, id(owner)  # of its queue, which holds the instance, so an id will do

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None or self._owner is not None or not hasattr(self._fn, "__get__"):
            return self
        return type(self)(self._fn.__get__(instance, owner), self._options, instance)

    def __call__(self, item: _Item, /) -> Coroutine[Any, Any, _Result]:
        """Give ``item``, as it is now, to a batch, and await its entry. A cancelled caller leaves the batch."""
        return await_on(self._outcome(_snapshot(item), _settings()))

    def sync(self, item: _Item, /, timeout: float | None = None) -> _Result:
        """Make the same call from a thread, and block.

        Args:
            item: This caller's item.
            timeout: The most seconds to wait.

        Raises:
            TimeoutError: The time ran out.
        """
        if timeout is not None:
            timeout = checked_seconds("timeout", timeout)
        steps = self._outcome(_snapshot(item), _settings())
        return block_on(steps, timeout, "the batch has not run yet", "Await the call.")

    def _outcome(self, item: Any, settings: _Settings) -> Steps[_Result]:
        scope, options = current_scope(), self._options
        if scope.stop is not None:
            scope.stop.check()
        pool = pool_of(current_runtime(scope))
        ticket = Ticket(pool, item, open_group(scope))
        parent = running_call(scope, pool)
        ticket.is_nested = parent is not None or (scope.kernel is not None and scope.kernel.state == RUNNING)
        try:
            pool.register(ticket, ticket.is_nested)
            # The caller waits for its own inputs, or one that is stalled would hold up the whole batch.
            for value in current_values("batched", trees.find(item, Handle)):
                yield from waits.ended(value)
            ticket.key = _Key(settings, None if options.key is None else _hashable(options.key(item)))
            if options.cost is not None:
                ticket.cost = _checked_cost("what cost() gives", options.cost(item))
            del item
            if parent is not None:
                ticket.awaited_by, parent.waits_elsewhere = parent.batch_queue, True
            self._submit(ticket)
            yield ticket.ended
        except BaseException:
            ticket.cancel("the caller left")
            raise
        finally:
            if parent is not None:
                parent.waits_elsewhere = False
        result, failure = ticket.outcomes[0]
        if failure is not None:
            raise failure.retrieve()
        return result  # type: ignore[no-any-return]

    def _submit(self, ticket: Ticket) -> None:
        pool = ticket.pool
        ticket.arrived = perf_counter()
        pool.inbox.append(functools.partial(self._enter_queue, ticket))
        queue = pool.batch_queues.get(self._name)
        if queue is None or queue.running is None or ticket.awaited_by is not None:
            pool.send_reader()
        else:  # the inbox is read when the running batch ends
            pool.keep_watch()

    def _enter_queue(self, ticket: Ticket) -> None:
        """Needs the pool's lock."""
        if ticket.outcomes:
            return
        queues = ticket.pool.batch_queues
        if self._name not in queues:
            limits, signature = self._options.limits, signature_of(self._fn)
            queues[self._name] = BatchQueue(ticket.pool, self._name, limits, signature, self._run)
        queues[self._name].add(ticket)

    def _run(self, call: BatchCall) -> None:
        call.pool.update(call.batch_queue.take)
        if not call.tickets:
            return
        settings = call.tickets[0].key.settings
        swap_float_mode(settings.float_mode)  # the call puts the thread's own back
        try:
            with (
                changed_scope(request=settings.device, policy=settings.policy),
                np.errstate(call=settings.errcall, **dict(settings.errstate)),
            ):
                self._run_or_split(call, call.tickets)
        except BaseException as error:
            fail(call.tickets, for_the_caller(error))

    def _run_or_split(self, call: BatchCall, tickets: list[Ticket]) -> None:
        # The item is read first, since a ticket lets go of it once it has an outcome.
        pairs = [(ticket, item) for ticket in tickets for item in [ticket.item] if not ticket.outcomes]
        if not pairs:
            return
        tickets = [ticket for ticket, _ in pairs]
        try:
            with GroupScope(call.group.priority, shield=False):
                # The function may change its items. A lone one is never run again, so it needs no second copy.
                items = [pairs[0][1]] if len(pairs) == 1 else [_snapshot(item) for _, item in pairs]
                results = opened("batched", self._fn(items))
        except (DeviceError, ExecutorClosedError):
            raise
        except Exception as error:
            if len(tickets) == 1 or call.stop.make_error is not None:
                fail(tickets, error)
                call.answer(tickets, tickets)
                return
            call.answer(tickets, [])
        else:
            try:
                for ticket, entry in zip(tickets, _entries(results, len(tickets)), strict=True):
                    ticket.outcomes.append((entry, None))
            except (TypeError, ValueError) as error:
                fail(tickets, error)
            call.answer(tickets, tickets)
            return
        # Outside the handler, or each caller's error would carry the larger batches' as its context.
        half = len(tickets) // 2
        self._run_or_split(call, tickets[:half])
        self._run_or_split(call, tickets[half:])


def _settings() -> _Settings:
    scope = current_scope()
    return _Settings(scope.request, scope.policy, tuple(np.geterr().items()), float_mode(), np.geterrcall())


def _hashable(key: Any) -> Hashable:
    try:
        hash(key)
    except TypeError:
        raise TypeError(f"key() must give something hashable, such as a tuple, not {type(key).__name__}") from None
    return key  # type: ignore[no-any-return]


def _snapshot(item: Any) -> Any:
    def take(part: Any) -> Any:
        return part.read() if isinstance(part, Variable) else copy.copy(part)

    return trees.replace(item, (np.ndarray, np.void, Handle, Variable, bytearray, set), take, copy_all=True)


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
    return [trees.replace(entry, (np.ndarray, np.void), _detached) for entry in results]


def _detached(array: Any) -> Any:
    """A view would keep the whole batch's memory alive."""
    return array if array.base is None else copy.copy(array) if isinstance(array, np.ndarray) else array.copy()
