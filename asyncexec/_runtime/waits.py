"""Everything that can be waited for, as steps for ``block_on`` and ``await_on``."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from .._base.errors import ExecutorClosedError
from .._devices.buffers import read_only
from .._placement.scope import current_scope
from .._scheduler.node import Cell, Value
from .._scheduler.signal import Event, Waiters, wake_all
from .copies import copy_of
from .pool import this_worker
from .runtime import Runtime
from .suspend import Steps


def is_done(value: Value) -> bool:
    return value.pending_cell() is None or value.type.runtime.forked


def _awaited_cell(value: Value) -> Cell | None:
    """The cell to wait on, if the value is pending."""
    cell = value.pending_cell()
    if cell is None:
        return None
    runtime = value.type.runtime
    if runtime.forked:
        raise runtime.closed_error()
    if current_scope().kernel is not None or this_worker.pool is not None:
        runtime.post(functools.partial(runtime.scheduler.demand, cell))
    return cell


def ended(value: Value) -> Steps[None]:
    """Until the value is computed or has failed."""
    cell = _awaited_cell(value)
    if cell is not None:
        yield cell
        value.pending_cell()


def computed(value: Value) -> Steps[None]:
    if value.data is None:
        yield from ended(value)
        if value.failure is not None:
            raise value.failure.retrieve()


def on_host(value: Value) -> Steps[NDArray[Any]]:
    # The copy is asked for only afterwards: as a node outside every group, it would shield the value's own nodes
    # from their group's cancellation.
    if value.data is None:
        yield from computed(value)
    array_type = value.type
    if array_type.in_host_memory:
        return read_only(value.data)
    while True:
        try:
            copy = copy_of(value, array_type.runtime.host, replace(current_scope(), group=None))
        except ExecutorClosedError:
            if array_type.runtime.forked:
                raise
            kept = value.copies and value.copies.get(array_type.runtime.host)
            return read_only(
                kept.data if kept and kept.data is not None else array_type.memory.driver.download(value.data)
            )
        yield from ended(copy)
        if copy.failure is None:
            return read_only(copy.data)
        if not copy.failure.cancelled:  # someone else's cancellation is no reason to fail this wait
            raise copy.failure.retrieve()


def all_computed(values: Sequence[Value]) -> Steps[None]:
    for value in values:
        yield from computed(value)


def all_on_host(values: Sequence[Value]) -> Steps[list[NDArray[Any]]]:
    arrays = []
    for value in values:
        arrays.append((yield from on_host(value)))
    return arrays


class Completions:
    """The positions of some values, in the order in which they end."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._values = values  # held, or their nodes would be dropped
        self._ended: deque[int] = deque()
        self._news = Event()
        self._subscriptions: list[tuple[Cell, Callable[[], None]]] = []
        for position, value in enumerate(values):
            cell = None if is_done(value) else _awaited_cell(value)
            if cell is None:
                self._ended.append(position)
            else:
                wake = functools.partial(self._note, position)
                self._subscriptions.append((cell, wake))
                cell.subscribe(wake)

    def _note(self, position: int) -> None:
        self._ended.append(position)
        woken: list[Waiters] = []
        self._news.fire(woken)
        wake_all(woken)

    def next(self) -> Steps[int]:
        while True:
            news = self._news = Event()  # before looking, so that an end in between fires it
            if self._ended:
                return self._ended.popleft()
            yield news

    def close(self) -> None:
        while self._subscriptions:
            cell, wake = self._subscriptions.pop()
            cell.unsubscribe(wake)


def refuse_in_kernel(name: str) -> None:
    if current_scope().in_kernel() or this_worker.pool is not None:
        raise RuntimeError(f"{name}() cannot be called inside a kernel: it would wait for that very kernel")


def drained(runtime: Runtime) -> Steps[None]:
    """Not a generator, so that the barrier goes down at the call."""
    refuse_in_kernel("drain")
    barrier = Event()
    scheduler = runtime.scheduler
    waits = bool(scheduler.inbox or scheduler.pending) and runtime.post(lambda: scheduler.add_barrier(barrier))
    return (signal for signal in [barrier] if waits)


def throttled(runtime: Runtime, after_turn: Callable[[Callable[[], object]], object]) -> Steps[None]:
    """``after_turn(callback)`` calls back once the caller has had its chance to enqueue."""
    scheduler, budget = runtime.scheduler, runtime.scheduler.budget
    quiet = not (scheduler.inbox or scheduler.released or budget.line or budget.admitted)
    if quiet and budget.is_under_half():
        return
    turn = Event()

    def join() -> bool:
        if waits := not runtime.stopped and bool(budget.line or budget.admitted or not budget.is_under_half()):
            budget.line.append(turn)
        return waits

    end_turn = functools.partial(runtime.post, lambda: budget.end_turn(turn))
    try:
        # Behind others the answer is known. Asking for it would hold up an event loop that is overloaded already.
        if not (runtime.post(lambda: budget.line.append(turn)) if budget.line else runtime.call(join)):
            return
        yield turn
    except BaseException:
        end_turn()
        raise
    after_turn(end_turn)
