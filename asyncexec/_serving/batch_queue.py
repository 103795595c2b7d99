"""Forming the batches of one batched function. The pool's lock guards every queue."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextvars import Context
from time import monotonic, perf_counter
from typing import Any, NamedTuple

from .._base.errors import Cancelled, NodeCancelledError
from .._scheduler.failure import Failure
from .._scheduler.group import Account, Group, Stop
from .._scheduler.signal import Event
from .call_pool import CallPool
from .calls import Call
from .kinds import Signature
from .priority_queue import PriorityQueue


class Limits(NamedTuple):
    size: int
    cost: float
    delay: float


class Ticket:
    """One caller's item, and then its result."""

    key: Any = None
    cost = 0.0
    queue: BatchQueue | None = None
    bucket: _Bucket | None = None  # while it waits in one
    is_nested = False  # a running call or a kernel waits for it
    awaited_by: BatchQueue | None = None  # the queue whose running batch waits for it
    arrived = 0.0  # by ``time.perf_counter``

    def __init__(self, pool: CallPool, item: Any, caller_group: Group | None) -> None:
        self.pool = pool
        self.item = item
        self.priority = caller_group.priority if caller_group else 0.0
        self.account = caller_group.account if caller_group else None
        self.ended = Event()
        self.outcomes: list[tuple[Any, Failure | None]] = []  # the first counts

    def cancel(self, reason: str) -> None:
        self.outcomes.append((None, Failure(NodeCancelledError(reason))))
        self.pool.post(self.leave)

    def leave(self) -> None:
        """Needs the lock, and an outcome."""
        if self.queue is not None:
            self.queue.remove(self)
        if self.awaited_by is not None:
            self.awaited_by.awaited.pop(self, None)
        self.queue = self.awaited_by = None
        self.pool.after_unlock.append(self._announce)

    def _announce(self) -> None:
        self.item = None
        self.pool.unregister(self)


class _Bucket:
    """The waiting items that may share a batch."""

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.tickets = PriorityQueue()
        self.cost = 0.0


class BatchQueue:
    """Runs one batch at a time. It exists only while it has work."""

    def __init__(
        self, pool: CallPool, name: Hashable, limits: Limits, signature: Signature, run: Callable[[BatchCall], None]
    ) -> None:
        self.pool, self.signature, self.run = pool, signature, run
        self._name, self._limits = name, limits
        self._buckets: dict[Hashable, _Bucket] = {}
        self._full: dict[_Bucket, None] = {}
        self._early: OrderedDict[Ticket, None] = OrderedDict()  # those that may still wait for others to come
        self._due = PriorityQueue()
        self._nested: dict[Ticket, None] = {}
        self.awaited: dict[Ticket, None] = {}  # in other queues, by this one's running batch
        self.call: BatchCall | None = None
        self.running: dict[Ticket, None] | None = None  # once the call has taken its batch

    def add(self, ticket: Ticket) -> None:
        try:
            if ticket.awaited_by is not None and self._waits_for(ticket.awaited_by):
                raise RuntimeError(
                    "a batched function cannot call itself, even through another: it would wait for its own batch"
                )
            bucket = self._buckets.setdefault(ticket.key, _Bucket(ticket.key))  # which runs the key's own __eq__
        except Exception as error:
            fail([ticket], error)
            ticket.leave()
        else:
            self._file(ticket, bucket)
        self._advance()

    def _file(self, ticket: Ticket, bucket: _Bucket) -> None:
        ticket.queue, ticket.bucket = self, bucket
        bucket.tickets.push(ticket, ticket.priority)
        bucket.cost += ticket.cost
        self._note_size(bucket)
        if self._limits.delay:
            self._early[ticket] = None
        else:
            self._due.push(ticket, ticket.priority)
        if ticket.awaited_by is not None:
            ticket.awaited_by.awaited[ticket] = None
        if ticket.is_nested:
            self._nested[ticket] = None
        call, slots = self.call, self.pool.slots
        if call is not None and (ticket.is_nested or ticket.priority > call.priority) and slots.withdraw(call):
            call.is_exempt = ticket.is_nested
            call.priority = call.group.priority = max(call.priority, ticket.priority)
            call.enter_line()

    def _waits_for(self, other: BatchQueue) -> bool:
        """No queues wait for one another in a ring, since the item that would close one is refused."""
        return other is self or any(ticket.queue and ticket.queue._waits_for(other) for ticket in self.awaited)

    def remove(self, ticket: Ticket) -> None:
        if ticket.bucket is not None:
            self._unfile(ticket)
        elif self.running is not None and ticket in self.running:
            del self.running[ticket]
        else:
            return
        call = self.call
        if call is None:
            self._advance()
        elif call.current() is not None and not (self._buckets if self.running is None else self.running):
            # Stopped under the lock, or it could take a newcomer's item in between.
            reason = "the batch was cancelled, since all its callers have left"
            call.stop.make_error = functools.partial(Cancelled, reason)
            self.pool.after_unlock.append(functools.partial(call.cancel, reason))

    def _unfile(self, ticket: Ticket) -> None:
        bucket, ticket.bucket = ticket.bucket, None
        assert bucket is not None
        bucket.tickets.discard(ticket)
        bucket.cost -= ticket.cost
        self._note_size(bucket)
        self._due.discard(ticket)
        self._early.pop(ticket, None)
        self._nested.pop(ticket, None)
        if not bucket.tickets.entries:
            self._buckets.pop(bucket.key, None)

    def _note_size(self, bucket: _Bucket) -> None:
        count = len(bucket.tickets.entries)
        if count and (count >= self._limits.size or not bucket.cost < self._limits.cost):
            self._full[bucket] = None
        else:
            self._full.pop(bucket, None)

    def _next_bucket(self) -> _Bucket | None:
        now = perf_counter()
        while self._early and (ticket := next(iter(self._early))).arrived + self._limits.delay <= now:
            del self._early[ticket]
            self._due.push(ticket, ticket.priority)
        due: Ticket | None = self._due.first() if self._due.entries else None
        return next(iter(self._full), None) if due is None else due.bucket

    def _advance(self) -> None:
        pool = self.pool
        if self.call is not None:
            return
        if (bucket := self._next_bucket()) is not None:
            self.call = BatchCall(self, bucket.tickets.first(), bool(self._nested))
            pool.budget.calls[self.call] = None
            self.call.enter_line()
        elif self._early:
            left = next(iter(self._early)).arrived + self._limits.delay - perf_counter()
            pool.timers.set(self._on_timer, monotonic() + left)
        elif pool.batch_queues.get(self._name) is self:
            pool.timers.cancel(self._on_timer)
            pool.after_unlock.append(functools.partial(id, self))  # it may be the last to hold a method's instance
            del pool.batch_queues[self._name]

    def _on_timer(self) -> None:
        self.pool.update(self._advance)

    def take(self) -> None:
        """Form the call's batch, as late as possible, so that it is as large as possible."""
        call, bucket, limits = self.call, self._next_bucket(), self._limits
        if call is None or call.stop.make_error is not None or bucket is None:
            return
        batch, cost, now = call.tickets, 0.0, perf_counter()
        while bucket.tickets.entries and len(batch) < limits.size:
            ticket = bucket.tickets.first()
            cost += ticket.cost
            if batch and cost > limits.cost:
                break
            self._unfile(ticket)
            self.pool.budget.waiting_calls.pop(ticket, None)
            if ticket.account is not None:
                ticket.account.note_wait(now - ticket.arrived)
            batch.append(ticket)
        self.running = dict.fromkeys(batch)
        call.group.priority = max(call.group.priority, batch[0].priority)
        if call.record is not None:
            labels = (label for ticket in batch if ticket.account is not None for label in ticket.account.requests)
            call.account.requests = tuple({label[1]: label for label in labels}.values())
            call.record.made = min(call.began_at, *(ticket.arrived for ticket in batch))
            call.record.figures["items"] = len(batch)

    def after_batch(self, error: BaseException | None) -> None:
        """An ``error`` here is the call's own, such as the lack of a thread, and would meet the next call too."""
        self.call = self.running = None
        if error is not None and not isinstance(error, NodeCancelledError):
            for ticket in [ticket for bucket in self._buckets.values() for ticket in bucket.tickets.entries]:
                self._unfile(ticket)
                fail([ticket], error)
                ticket.leave()
        self._advance()


class BatchCall(Call):
    """In a fresh context and in no caller's group, but as old as its first caller."""

    record_kind = "batch"
    _shared_seconds = 0.0

    def __init__(self, queue: BatchQueue, first: Ticket, is_exempt: bool) -> None:
        group = Group(None, first.priority, Account(None))
        super().__init__(queue.pool, lambda: queue.run(self), queue.signature, Context(), group, Stop(None))
        if first.account is not None:
            self.account.rank = first.account.rank
        self.batch_queue, self.is_exempt = queue, is_exempt
        self.tickets: list[Ticket] = []

    def answer(self, attempted: list[Ticket], answered: list[Ticket]) -> None:
        """Share out the time of an attempt, and wake the callers for whom it was the last."""

        def step() -> None:
            self.charge(perf_counter())
            seconds, self._shared_seconds = self.seconds_used() - self._shared_seconds, self.seconds_used()
            for ticket in attempted:
                if ticket.account is not None:
                    ticket.account.charge(0.0, seconds / len(attempted))
            if len(answered) < len(self.batch_queue.running):  # else the call ends now, and that wakes them
                for ticket in answered:
                    ticket.leave()

        self.pool.update(step)

    def end(self, now: float) -> None:
        _, error = self._outcome[0]
        super().end(now)
        self._outcome.clear()
        for ticket in self.tickets:
            ticket.leave()
        self.tickets.clear()
        self.batch_queue.after_batch(error)


def fail(tickets: list[Ticket], error: BaseException) -> None:
    failure = Failure(error)
    for ticket in tickets:
        # An exception object for each, since each caller adds its frames to the one that it raises.
        own = Failure(failure.retrieve())
        own.retrieved = True
        ticket.outcomes.append((None, own))
    failure.retrieved = True
