"""Everything that can be waited for, as steps for ``block_on`` and ``await_on``."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from .._base.errors import ExecutorClosedError
from .._devices.buffers import read_only
from .._placement.scope import current_scope
from .._scheduler.budget import Turn
from .._scheduler.group import Group
from .._scheduler.node import RUNNING, Cell, Value
from .._scheduler.signal import Event
from .copies import copy_of
from .pool import this_worker
from .runtime import Runtime
from .suspend import Steps, waiter_in


def is_done(value: Value) -> bool:
    """Whoever asks will want the value, so this resumes one that is set aside."""
    cell = value.pending_cell()
    if cell is None or value.type.runtime.forked:
        return True
    cell.ask_for(waiter_in(current_scope()))
    return False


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
    runtime.free_admitted_values()  # which it cannot do while it sleeps
    return cell


def ended(value: Value) -> Steps[None]:
    """Until the value is computed or has failed."""
    while (cell := _awaited_cell(value)) is not None:  # a cell also wakes its waiters when it is set aside
        yield cell


def computed(value: Value) -> Steps[None]:
    if value.data is None:
        yield from ended(value)
        if value.failure is not None:
            raise value.failure.retrieve()


def on_host(value: Value) -> Steps[NDArray[Any]]:
    # The copy is asked for only afterwards: as a node outside every group, it would shield the value's own nodes
    # from their group's cancellation.
    if value.data is None:  # ``computed``, written out for the commonest wait
        while (cell := _awaited_cell(value)) is not None:
            yield cell
        if value.failure is not None:
            raise value.failure.retrieve()
    array_type = value.type
    if array_type.in_host_memory:
        return read_only(value.data)
    scope = current_scope()
    # A shielded group: other waiters may come to share the copy, but it is as urgent as this one.
    group = scope.group and Group(None, scope.group.priority, scope.group.account)
    while True:
        try:
            copy = copy_of(value, array_type.runtime.host, scope.changed(group=group))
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


@contextlib.contextmanager
def _waiting_for_all(values: Sequence[Value]) -> Iterator[None]:
    """The values are waited for one by one, but a group's cancellation must spare the later ones too."""
    cells = [cell for value in values[1:] if (cell := value.pending_cell()) is not None]
    waiter = waiter_in(current_scope())

    def mark() -> None:
        pass

    try:
        for cell in cells:
            cell.subscribe(mark, waiter)
        yield
    finally:
        for cell in cells:
            cell.unsubscribe(mark)


def all_computed(values: Sequence[Value]) -> Steps[None]:
    if len(values) == 1:
        yield from computed(values[0])
        return
    with _waiting_for_all(values):
        for value in values:
            yield from computed(value)


def all_on_host(values: Sequence[Value]) -> Steps[list[NDArray[Any]]]:
    arrays = []
    with _waiting_for_all(values):
        for value in values:
            arrays.append((yield from on_host(value)))
    return arrays


class Completions:
    """The positions of some values, in the order in which they end."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._values = values  # held, or their nodes would be dropped
        self._ended: deque[int] = deque()
        self._news = Event()
        self._subscriptions: dict[int, tuple[Cell, Callable[[], None]]] = {}
        self._waiter = waiter_in(current_scope())
        for position in range(len(values)):
            if not self._watch(position):
                self._ended.append(position)

    def _watch(self, position: int) -> bool:
        """False if that value has ended."""
        value = self._values[position]
        cell = None if value.type.runtime.forked else _awaited_cell(value)
        if cell is not None:
            wake = functools.partial(self._note, position)
            self._subscriptions[position] = cell, wake
            cell.subscribe(wake, self._waiter)
        return cell is not None

    def _note(self, position: int) -> None:
        self._ended.append(position)
        self._news.set()

    def next(self) -> Steps[int]:
        while True:
            news = self._news = Event()  # before looking, so that an end in between fires it
            while self._ended:
                position = self._ended.popleft()
                if not self._watch(position):  # it may only have been set aside
                    return position
            yield news

    def close(self) -> None:
        while self._subscriptions:
            cell, wake = self._subscriptions.popitem()[1]
            cell.unsubscribe(wake)


def refuse_in_kernel(name: str) -> None:
    kernel = current_scope().kernel
    if (kernel is not None and kernel.state == RUNNING) or this_worker.pool is not None:
        raise RuntimeError(f"{name}() cannot be called inside a kernel: it would wait for that very kernel")


def refuse_in_call(name: str, runtime: Runtime) -> None:
    call = current_scope().call
    if call is not None and call.is_pending_on(runtime):
        raise RuntimeError(f"{name}() cannot be called inside to_thread(): it would wait for that very call")


def drained(runtime: Runtime) -> Steps[None]:
    """Not a generator, so that the barrier goes down at the call."""
    refuse_in_kernel("drain")
    refuse_in_call("drain", runtime)
    calls = [call.ended for call in runtime.scheduler.budget.calls.copy()]
    return _after_calls(runtime, calls) if calls else _barrier(runtime)


def _barrier(runtime: Runtime) -> Steps[None]:
    barrier = Event()
    scheduler = runtime.scheduler
    waits = bool(scheduler.inbox or scheduler.pending) and runtime.post(lambda: scheduler.add_barrier(barrier))
    return (signal for signal in [barrier] if waits)


def _after_calls(runtime: Runtime, calls: list[Event]) -> Steps[None]:
    """What the calls enqueue is part of their work, so the barrier goes down when they have ended."""
    for call_ended in calls:
        if call_ended.waiters is not None:
            yield call_ended
    yield from _barrier(runtime)


def throttled(
    runtime: Runtime, after_turn: Callable[[Callable[[], object]], object], priority: float = 0
) -> Steps[None]:
    """``after_turn(callback)`` calls back once the caller has had its chance to enqueue."""
    scheduler, budget = runtime.scheduler, runtime.scheduler.budget
    quiet = not (scheduler.inbox or scheduler.released or budget.line or budget.admitted)
    if quiet and budget.is_under_half():
        return
    turn = Turn(priority)

    def join() -> bool:
        if waits := not runtime.stopped and bool(budget.line or budget.admitted or not budget.is_under_half()):
            budget.join_line(turn)
        return waits

    end_turn = functools.partial(runtime.post, lambda: budget.end_turn(turn))
    try:
        # Behind others the answer is known. Asking for it would hold up an event loop that is overloaded already.
        if not (runtime.post(lambda: budget.join_line(turn)) if budget.line else runtime.call(join)):
            return
        yield turn
    except BaseException:
        end_turn()
        raise
    after_turn(end_turn)
