"""The limits on pending work, and those who wait for room under them."""

from __future__ import annotations

from collections import deque

from .signal import Event, Waiters


class Budget:
    __slots__ = ("admitted", "bytes", "line", "max_bytes", "max_nodes", "nodes", "wanting_room")

    def __init__(self, max_nodes: int, max_bytes: int) -> None:
        self.max_nodes = max_nodes
        self.max_bytes = max_bytes
        self.nodes = 0
        self.bytes = 0
        self.wanting_room: list[Event] = []
        # Throttled callers pass one at a time, so that each one's work counts before the next is judged.
        self.line: deque[Event] = deque()
        self.admitted: Event | None = None

    def is_full(self) -> bool:
        return self.nodes >= self.max_nodes or self.bytes >= self.max_bytes

    def is_under_half(self) -> bool:
        return 2 * self.nodes < self.max_nodes and 2 * self.bytes < self.max_bytes

    def wake_waiters(self, woken: list[Waiters]) -> None:
        if self.wanting_room and not self.is_full():
            self.wake_wanting_room(woken)
        while self.line and self.admitted is None and self.is_under_half():
            event = self.line.popleft()
            if event.waiters is not None:
                event.fire(woken)
                self.admitted = event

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
