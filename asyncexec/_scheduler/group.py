"""One request's work: the groups that own its nodes, and the account that orders them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from .signal import Event

_next_rank = itertools.count().__next__

# After this much work a request goes to the back, or one that never ends would starve all that came later.
_TURN_SECONDS = 1.0


class Account:
    """The age of a request, or of a call of ``to_thread`` outside any, and the time that its work has taken."""

    __slots__ = ("call_seconds", "kind", "node_seconds", "outer", "queued_seconds", "rank", "requests", "turn_ends")

    def __init__(self, outer: Account | None) -> None:
        self.outer = outer
        self.rank: int = _next_rank() if outer is None else outer.rank
        self.turn_ends = _TURN_SECONDS
        self.kind: Any = None  # what has been learnt of such requests, if it is one
        self.requests: tuple[Any, ...] = ()  # for profiles: the request that it is, or those that share its batch
        self.node_seconds = 0.0  # guarded by the runtime's lock
        self.call_seconds = self.queued_seconds = 0.0  # guarded by the lock of the calls' pool

    def outermost(self) -> Account:
        return self if self.outer is None else self.outer.outermost()

    def note_wait(self, seconds: float) -> None:
        self.queued_seconds += seconds
        if self.outer is not None:
            self.outer.note_wait(seconds)

    def busy_seconds(self) -> float:
        return self.node_seconds + self.call_seconds

    def charge(self, node_seconds: float, call_seconds: float) -> None:
        if node_seconds:
            self.node_seconds += node_seconds
        if call_seconds:
            self.call_seconds += call_seconds
        if self.busy_seconds() > self.turn_ends:
            self.rank, self.turn_ends = _next_rank(), self.busy_seconds() + _TURN_SECONDS
        if self.outer is not None:
            self.outer.charge(node_seconds, call_seconds)


class Stop(Event):
    """Ends running code, by making its ops and waits raise. It fires to wake the waits that are under way."""

    __slots__ = ("make_error", "outer")

    def __init__(self, outer: Stop | None) -> None:
        super().__init__()
        self.outer = outer
        # Set under the call lock, so the several nodes of one op are all refused, or none is.
        self.make_error: Callable[[], BaseException] | None = None

    def check(self) -> None:
        if self.make_error is not None:
            raise self.make_error()
        if self.outer is not None:
            self.outer.check()

    def lineage(self) -> list[Stop]:
        return [self] if self.outer is None else [self, *self.outer.lineage()]


class PendingCall(Protocol):
    """Pending work that is no node: a call of ``to_thread``, a step of a stream, or an item in a batch."""

    ended: Event
    priority: float

    @property
    def account(self) -> Account | None: ...

    def cancel(self, reason: str) -> None: ...


class Group:
    """A shielded group has no parent, so that nothing around it can cancel its nodes. It keeps the account."""

    __slots__ = ("account", "cancelled", "open", "parent", "priority")

    def __init__(self, parent: Group | None, priority: float, account: Account | None = None) -> None:
        self.parent = parent
        self.priority = priority
        self.account = account
        self.open = True
        self.cancelled = False

    def charge(self, seconds: float) -> None:
        """A worker has spent ``seconds`` on one of the group's nodes."""
        if self.account is not None:
            self.account.charge(seconds, 0.0)

    def lineage(self) -> Iterator[Group]:
        """This group and those around it, innermost first."""
        group: Group | None = self
        while group is not None:
            yield group
            group = group.parent

    def innermost_open(self) -> Group | None:
        group: Group | None = self
        while group is not None and not group.open:
            group = group.parent
        return group

    def passes_to(self, outer: Group) -> bool:
        """Whether ``outer`` owns this group's nodes: a group that has closed leaves them to the one around it."""
        return next((group for group in self.lineage() if group is outer or group.open), None) is outer
