"""The limits on pending work, and those who wait for room under them."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

from .group import PendingCall
from .signal import Event, Waiters

# Free-threaded Python leaves an object to the thread that made it to free, when that thread next runs.
FREES_LATE = "t" in getattr(sys, "abiflags", "")
_NO_LIMIT = 2**61  # so that sums fit a C integer


class Turn(Event):
    """A place in the line of throttled callers."""

    __slots__ = ("priority",)

    def __init__(self, priority: float) -> None:
        super().__init__()
        self.priority = priority


class Budget:
    __slots__ = (
        "admitted",
        "bytes",
        "calls",
        "computing_calls",
        "line",
        "max_bytes",
        "max_nodes",
        "nodes",
        "rejected_requests",
        "running_calls",
        "waiting_calls",
        "waiting_requests",
        "wanting_room",
    )

    def __init__(self, max_nodes: int, max_bytes: int) -> None:
        self.max_nodes = min(max_nodes, _NO_LIMIT)
        self.max_bytes = min(max_bytes, _NO_LIMIT)
        self.nodes = 0
        self.bytes = 0
        self.wanting_room: list[Event] = []
        # Throttled callers pass one at a time, so that each one's work counts before the next is judged.
        self.line: deque[Turn] = deque()
        self.admitted: Event | None = None
        # The rest belongs to the layer that serves requests. Dicts are sets that any thread may change or copy.
        self.calls: dict[PendingCall, None] = {}
        # Those that have not begun hold back throttled callers, but never an op, which a running call may need.
        self.waiting_calls: dict[Any, None] = {}
        self.running_calls: dict[Any, None] = {}  # those that have a thread
        self.computing_calls: dict[Any, None] = {}  # those of them that are not waiting, paused or blocked
        self.waiting_requests: dict[object, None] = {}
        self.rejected_requests = 0

    def is_full(self) -> bool:
        return self.nodes >= self.max_nodes or self.bytes >= self.max_bytes

    def is_under_half(self) -> bool:
        return 2 * (self.nodes + len(self.waiting_calls)) < self.max_nodes and 2 * self.bytes < self.max_bytes

    def join_line(self, turn: Turn) -> None:
        """Behind all of its priority or a higher one."""
        position = len(self.line)
        for other in reversed(self.line):
            if other.priority >= turn.priority:
                break
            position -= 1
        self.line.insert(position, turn)

    def wake_waiters(self, woken: list[Waiters]) -> None:
        if self.wanting_room and not self.is_full():
            self.wake_wanting_room(woken)
        while self.line and self.admitted is None and self.is_under_half():
            event = self.line[0]
            if event.waiters is not None:
                self.admitted = event
                event.fire(woken)
            self.line.popleft()  # last, or a caller who looks without the lock could find nobody ahead, and pass

    def wake_wanting_room(self, woken: list[Waiters]) -> None:
        for event in self.wanting_room:
            event.fire(woken)
        self.wanting_room.clear()

    def forget(self, event: Event) -> None:
        if event in self.wanting_room:
            self.wanting_room.remove(event)

    def end_turn(self, event: Event | None) -> None:
        """The caller behind ``event`` has had its turn, or has given up its place."""
        if event is not None:
            event.waiters = None
        if self.admitted is event:
            self.admitted = None
        while self.line and self.line[0].waiters is None:
            self.line.popleft()
