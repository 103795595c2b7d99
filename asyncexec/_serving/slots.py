"""Which calls begin, and which of those compute. The pool's lock guards everything here, and no thread is started.

A call that has begun holds a thread and its arrays, so few may. There is a *regular* slot for each of the host's
workers, given by priority and then by age. An *express* slot lets a call pass those that are much longer or less
urgent. A call that a running one waits for needs no slot. A call gives up its regular slot, and runs on, in three
cases:

* It waits through asyncexec for something other than the host's workers, such as a device or a batch.
* The regular slots have not changed hands for a long time, so it may be endless.
* Nothing has used the processor for a while, so it is *blocked*, perhaps by a call that has not begun.

When more calls compute than there are workers, the least deserving give way at their ops, for a moment at a time.
"""

from __future__ import annotations

import math
import sys
import time
from collections import OrderedDict
from itertools import islice
from queue import SimpleQueue

from .._scheduler.budget import Budget
from .._scheduler.group import Account, Group
from .kinds import Kind
from .priority_queue import PriorityQueue

# A call passes those that are this many times longer. Below the next length, waiting for a call costs too little.
_MUCH_LONGER = 2
_LONG_SECONDS = 0.004
# From this age a call counts as long even if it only sleeps.
_OLD_SECONDS = 0.06
# So that choosing a short call does not take longer as more kinds wait.
_SEARCHED_KINDS = 32
# While calls wait for slots, those that have them are looked at this often.
WATCH_SECONDS = 0.02
# Calls are blocked if none has had this share of a processor for so long. A loop that polls and sleeps has less.
_BLOCKED_SECONDS = 0.1
_ACTIVE_SHARE = 0.1
MOST_BLOCKED = 256
# A call may be endless once it has kept its slot this long, and twice as long as its kind usually takes.
_TURN_SECONDS = 1.0
# A call that gives way may hold a lock that the others need, so it pauses only this long: for equals, and for betters.
_PAUSE_SECONDS = 0.02
_LONG_PAUSE_SECONDS = 0.1

_Calls = dict["SlotHolder", None]


class SlotHolder:
    """A call, as far as slots are concerned. Every moment here is by ``time.perf_counter``."""

    def __init__(self, group: Group, account: Account, kind: Kind) -> None:
        self.group, self.priority, self.account, self.kind = group, group.priority, account, kind
        self.parent: SlotHolder | None = None  # the call that waits for this one, and lends it its slot
        self.borrower: SlotHolder | None = None
        self.children: OrderedDict[SlotHolder, None] | None = None  # those that wait for the borrower to end
        self.slot: _Calls | None = None  # the regular or the express ones, even while it has left them for a wait
        self.is_exempt = self.is_waiting = False
        self.is_short = False  # it has passed long calls, and so do its ops
        self.length = 0.0  # how long it is expected to take, or has been seen to
        self.began_at = self.short_until = self.active_at = 0.0
        self.computing_since = 0.0  # zero while it waits or pauses
        self.busy_seconds = self.cpu_seconds = self.node_seconds_before = 0.0
        self.cpu_clock: int | None = None
        # At the last look: the moment, its thread's processor time, and its account's time in nodes.
        self.sample: tuple[float, float, float] | None = None

    def charge(self, now: float) -> None:
        if self.computing_since and (seconds := now - self.computing_since) > 0:
            self.busy_seconds += seconds
            self.computing_since = now
            self.account.charge(0.0, seconds)

    def seconds_used(self) -> float:
        return self.busy_seconds + self.account.node_seconds - self.node_seconds_before

    def look(self, now: float) -> bool:
        """Whether it has been active since the last look. Without a clock for each thread, the process's must do."""
        cpu = time.process_time() if self.cpu_clock is None else time.clock_gettime(self.cpu_clock)
        last, self.sample = self.sample, (now, cpu, self.account.node_seconds)
        if last is None:
            self.active_at = max(self.began_at, now - WATCH_SECONDS)
            return False
        self.cpu_seconds += cpu - last[1]
        seen = self.cpu_seconds + self.account.node_seconds - self.node_seconds_before
        age = now - self.began_at
        self.length = max(self.length, age if self.is_waiting or age > _OLD_SECONDS else seen)
        is_active = cpu - last[1] > _ACTIVE_SHARE * (now - last[0]) or self.account.node_seconds > last[2]
        if is_active:
            self.active_at = now
        return is_active


class Slots:
    def __init__(self, workers: int, budget: Budget) -> None:
        self.workers = workers
        # At least as many as asyncio's own pool has threads, so that calls which need each other there can run here.
        self._most_counted = max(3 * workers, workers + 4)
        self._most_express = max(2, workers)
        self._budget = budget
        self.line = PriorityQueue()
        self._waiting_kinds: dict[Kind, None] = {}
        self.begun: _Calls = budget.running_calls
        self.computing: _Calls = budget.computing_calls
        self._regular: _Calls = {}
        self.express: _Calls = {}
        self._counted: _Calls = {}  # those that have had a regular slot, and are not blocked
        self._blocked: _Calls = {}
        self._paused: dict[SlotHolder, SimpleQueue[None]] = {}
        self._moved_at = 0.0  # when a regular slot was last given
        self.beginners: list[SlotHolder] = []  # each needs a thread
        # Of the calls in regular slots.
        self._longest = 0.0
        self._lowest_priority = math.inf

    def might_begin(self, call: SlotHolder) -> bool:
        """For a caller, without the lock. If not, the call can wait in the inbox until another ends."""
        if len(self._regular) < self.workers or call.priority > self._lowest_priority:
            return True
        return call.is_exempt or call.parent is not None or self._is_short(call.kind)

    def add(self, call: SlotHolder, now: float) -> None:
        parent = call.parent if call.parent in self.begun else None
        if call.is_exempt:
            self._begin(call, None, now)
        elif parent is not None and parent.borrower is None:
            parent.borrower = call
            self._begin(call, None, now)
        elif not self.line.entries and self._has_regular_slot():
            self._begin(call, self._regular, now)
        else:
            self.line.push(call, call.priority, call.account.rank)
            call.kind.waiting[call] = self._waiting_kinds[call.kind] = None
            if parent is not None:
                if parent.children is None:
                    parent.children = OrderedDict()
                parent.children[call] = None

    def withdraw(self, call: SlotHolder) -> bool:
        """Take a call out of the line. False if it was not there."""
        if not self.line.discard(call):
            return False
        del call.kind.waiting[call]
        if not call.kind.waiting:
            del self._waiting_kinds[call.kind]
        if call.parent is not None and call.parent.children:
            call.parent.children.pop(call, None)
        return True

    def end(self, call: SlotHolder, now: float) -> None:
        call.charge(now)
        del self.begun[call]
        self.computing.pop(call, None)
        self._counted.pop(call, None)
        if call.slot is not None:
            call.slot.pop(call, None)
        if self._blocked:
            self._blocked.pop(call, None)
        if call.is_short:
            self._demote(call)
        call.kind.begun -= 1
        parent = call.parent
        if parent is not None and parent.borrower is call:
            parent.borrower = None
            if parent.children and parent in self.begun:
                sibling = next(iter(parent.children))
                self.withdraw(sibling)
                self.add(sibling, now)

    def fill(self, now: float) -> None:
        """Hand out whatever is free."""
        while self._paused and len(self.computing) < self.workers:
            self.resume(min(self._paused, key=_merit))
        if self.express:
            self._move_overdue(now)
        line = self.line
        while line.entries and self._has_regular_slot():
            self._begin_waiting(line.first(), self._regular, now)
        longest, lowest = 0.0, math.inf
        for call in self._regular or self._counted:
            longest = call.length if call.length > longest else longest
            lowest = call.priority if call.priority < lowest else lowest
        self._longest, self._lowest_priority = longest, lowest
        while line.entries and len(self.express) < self._most_express and (passer := self._passer()) is not None:
            self._begin_waiting(passer, self.express, now)

    def _move_overdue(self, now: float) -> None:
        """An express call that has turned out long takes the next regular slot."""
        for call in list(self.express):
            if now > call.short_until and self._has_regular_slot():
                del self.express[call]
                call.slot = self._regular
                self._regular[call] = self._counted[call] = None

    def _has_regular_slot(self) -> bool:
        return len(self._regular) < self.workers and len(self._counted) < self._most_counted

    def _is_short(self, kind: Kind) -> bool:
        """A kind of which nothing is known gets the benefit of the doubt, one call at a time."""
        if self._longest < _LONG_SECONDS:
            return False
        return not kind.begun if kind.seconds is None else _MUCH_LONGER * kind.seconds <= self._longest

    def _passer(self) -> SlotHolder | None:
        first: SlotHolder = self.line.first()
        is_long_wait = self._longest >= _LONG_SECONDS
        if first.priority > self._lowest_priority and (is_long_wait or len(self.computing) < self.workers):
            return first
        if not is_long_wait:
            return None
        may_try = None not in [call.kind.seconds for call in self.express]
        found, least = None, math.inf
        for kind in islice(reversed(self._waiting_kinds), _SEARCHED_KINDS):
            if self._is_short(kind) and (may_try or kind.seconds is not None):
                call, seconds = next(iter(kind.waiting)), self._longest if kind.seconds is None else kind.seconds
                if seconds <= least and call.priority == first.priority:
                    found, least = call, seconds
        return found

    def _begin_waiting(self, call: SlotHolder, slot: _Calls, now: float) -> None:
        self.withdraw(call)
        self._begin(call, slot, now)

    def _begin(self, call: SlotHolder, slot: _Calls | None, now: float) -> None:
        kind = call.kind
        if slot is self.express or self._is_short(kind):
            # The least step up in priority puts its ops before the long calls', and pauses their fused runs.
            # From zero that would be a subnormal number, which some threads take for zero.
            call.group.priority = math.nextafter(call.priority, math.inf) if call.priority else sys.float_info.min
            call.is_short = True
            call.short_until = now + max(self._longest / 2, WATCH_SECONDS)
        kind.begun += 1
        call.slot, call.length = slot, kind.seconds or 0.0
        call.began_at = call.computing_since = now
        call.node_seconds_before = call.account.node_seconds
        self.begun[call] = self.computing[call] = None
        self._budget.waiting_calls.pop(call, None)
        if slot is not None:
            slot[call] = None
            if slot is self._regular:
                self._counted[call], self._moved_at = None, now
        self.beginners.append(call)

    @staticmethod
    def _demote(call: SlotHolder) -> None:
        call.is_short, call.group.priority = False, call.priority

    # Waits and pauses.

    def begin_wait(self, call: SlotHolder, now: float, is_elsewhere: bool) -> None:
        """``is_elsewhere``: what it waits for leaves the host's workers free for another call."""
        call.charge(now)
        call.is_waiting, call.computing_since = True, 0.0
        self.computing.pop(call, None)
        if is_elsewhere:
            self._regular.pop(call, None)

    def end_wait(self, call: SlotHolder, now: float) -> None:
        """It goes on at once, whatever else computes, since it may hold a lock on which those are blocked."""
        call.is_waiting, call.computing_since = False, now
        self._count_again(call)

    def _count_again(self, call: SlotHolder) -> None:
        if not call.is_waiting:
            self.computing[call] = None
        if call.slot is not None:
            call.slot[call] = None
        if call in self._blocked:
            del self._blocked[call]
            self._counted[call] = None

    def pause(self, call: SlotHolder, now: float) -> tuple[SimpleQueue[None], float] | None:
        """If it should give way: what ends its pause early, and the pause's length."""
        call.charge(now)
        if call in self._blocked:
            self._count_again(call)
        merit = _merit(call)
        betters = [other for other in self.computing if _merit(other) < merit]
        if len(betters) < self.workers:
            return None
        del self.computing[call]
        call.computing_since = 0.0
        wakeup = self._paused[call] = SimpleQueue()
        return wakeup, _LONG_PAUSE_SECONDS if all(b.priority > call.priority for b in betters) else _PAUSE_SECONDS

    def resume(self, call: SlotHolder) -> None:
        if (wakeup := self._paused.pop(call, None)) is not None:
            self.computing[call] = None
            wakeup.put(None)

    # What only time shows.

    def watch(self, now: float, are_workers_idle: bool) -> None:
        for call in self.begun:
            call.charge(now)
            if call.look(now) and call in self._blocked and call not in self._paused:
                self._count_again(call)
            if call.is_short and now > call.short_until:
                self._demote(call)
            if call.is_waiting and are_workers_idle and now - call.active_at > WATCH_SECONDS:
                self._regular.pop(call, None)
        if not self.line.entries or self._has_regular_slot():
            return
        slotted = [call for call in self.begun if call not in self.express]
        quiet_since = max([self._moved_at] + [call.active_at for call in slotted])
        if are_workers_idle and now - quiet_since >= _BLOCKED_SECONDS and len(self._blocked) < MOST_BLOCKED:
            self._block(next(iter(self._regular or self._counted)))
            self._begin_waiting(self.line.first(), self._regular, now)
        elif self._regular and len(self._counted) < self._most_counted:
            oldest = min(self._regular, key=lambda call: call.began_at)
            if now - self._moved_at > max(_TURN_SECONDS, 2 * (oldest.kind.seconds or 0.0)):
                del self._regular[oldest]
                oldest.slot = None

    def _block(self, call: SlotHolder) -> None:
        self._blocked[call] = None
        del self._counted[call]
        self._regular.pop(call, None)
        self.computing.pop(call, None)


def _merit(call: SlotHolder) -> tuple[float, int, float]:
    """Lower is better. A request's rank goes up with each second of work, so endless calls take turns."""
    return -call.group.priority, call.account.rank, call.began_at
