"""Which calls of ``to_thread`` compute now: there are as many places as the host has workers.

The order is by priority and then by age, except that *small* calls, those that have not begun or have had little
time so far, go before *long* ones. A call cannot be preempted, so a long one gives way by itself, at an op.
The call lock guards everything here.
"""

from __future__ import annotations

import itertools
from heapq import heappop, heappush
from queue import SimpleQueue
from time import perf_counter

from .._scheduler.group import Account

# A call is small until it has had this much processor time, or an eighth of what the longest one has had. So equal
# calls lose little to each other, and a call that is small beside the others runs to its end.
_SMALL_SECONDS = 0.001
_MOST_SMALL_SECONDS = 0.05
# A call that sleeps or reads between its ops uses no processor time, but it does use a place.
_IDLE_ALLOWANCE_SECONDS = 0.025
# However many small calls come, a long one gets a slice this often.
_STARVED_SECONDS = 0.02
_SLICE_SECONDS = 0.005

_next_ticket = itertools.count(1).__next__


class Claimant:
    """A call, as far as places are concerned."""

    def __init__(self, priority: float, account: Account) -> None:
        self.priority = priority
        self.account = account
        self.has_begun = False
        self.cpu_seconds = self.placed_seconds = 0.0
        self.ticket = 0  # of its entry in a line, if it has one
        self.placed_at = 0.0
        self.keeps_place_until = 0.0
        self.wakeup: SimpleQueue[None] = SimpleQueue()  # gets a token when it has a place again


_Line = list[tuple[float, int, int, Claimant]]


def _head(line: _Line) -> Claimant | None:
    while line and line[0][2] != line[0][3].ticket:
        heappop(line)
    return line[0][3] if line else None


class Places:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.holders: dict[Claimant, None] = {}
        self._small: _Line = []
        self._long: _Line = []
        self._long_served_at = 0.0
        # These two are read without the lock.
        self.are_contended = False
        self.moved_at = 0.0  # when a place last changed hands, or a holder last showed that it could give way

    def join_line(self, call: Claimant) -> None:
        line = self._long if self._is_long(call) else self._small
        if line is self._long and _head(line) is None:
            self._long_served_at = perf_counter()
        call.ticket = _next_ticket()
        heappush(line, (-call.priority, call.account.rank, call.ticket, call))

    def give(self, call: Claimant) -> None:
        """Give a place, whether or not one is free."""
        call.ticket = 0
        self.holders[call] = None
        call.placed_at = self.moved_at = perf_counter()
        if call.has_begun:
            call.wakeup.put(None)

    def fill(self) -> list[Claimant]:
        """Hand out the free places. Gives the calls that now begin, each of which needs a thread."""
        beginners = []
        while len(self.holders) < self._capacity and (call := self._next()) is not None:
            self.give(call)
            if not call.has_begun:
                call.has_begun = True
                beginners.append(call)
        self.are_contended = bool(_head(self._small) or _head(self._long)) or len(self.holders) > self._capacity
        return beginners

    def _next(self) -> Claimant | None:
        small, long = _head(self._small), _head(self._long)
        if long is None or (small is not None and small.priority > long.priority):
            return small
        now = perf_counter()
        if small is not None and small.priority == long.priority:
            if now - self._long_served_at < _STARVED_SECONDS:
                return small
            long.keeps_place_until = now + _SLICE_SECONDS
        self._long_served_at = now
        return long

    def should_give_way(self, call: Claimant) -> bool:
        small, long = _head(self._small), _head(self._long)
        if any(other is not None and other.priority > call.priority for other in (small, long)):
            return True
        if perf_counter() < call.keeps_place_until or not self._is_long(call):
            return False
        if len(self.holders) > self._capacity or (small is not None and small.priority == call.priority):
            return True
        return long is not None and long.priority == call.priority and long.account.rank < call.account.rank

    def _is_long(self, call: Claimant) -> bool:
        if call.placed_seconds < _SMALL_SECONDS:
            return False
        longest = max(other.cpu_seconds for other in (*self.holders, _head(self._long) or call))
        allowance = min(max(_SMALL_SECONDS, longest / 8), _MOST_SMALL_SECONDS)
        return call.cpu_seconds > allowance or call.placed_seconds > allowance + _IDLE_ALLOWANCE_SECONDS
