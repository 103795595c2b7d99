"""A one-shot event that needs no lock."""

from __future__ import annotations

from collections.abc import Callable

# Each callback, and who is waiting through it: the group of a task or thread, or one of these two.
Waiters = dict[Callable[[], object], object]
NOBODY = True  # a mere callback
UNGROUPED = "a task or thread in no group"


class Signal:
    """Calls each subscriber exactly once. Whoever pops a callback from the dict is the one to call it."""

    __slots__ = ()
    waiters: Waiters | None  # None once fired

    def subscribe(self, wake: Callable[[], object], waiter: object = NOBODY) -> None:
        waiters = self.waiters
        if waiters is None:
            wake()
            return
        waiters[wake] = waiter
        # It may have fired since the first look, and found the dict empty.
        if self.waiters is None and waiters.pop(wake, False):
            wake()

    def unsubscribe(self, wake: Callable[[], object]) -> None:
        waiters = self.waiters
        if waiters is not None:
            waiters.pop(wake, False)

    def fire(self, woken: list[Waiters]) -> None:
        """Add the subscribers to ``woken``, for ``wake_all`` to call once every lock is released."""
        waiters, self.waiters = self.waiters, None  # type: ignore[misc]
        if waiters:
            woken.append(waiters)


class Event(Signal):
    __slots__ = ("waiters",)

    def __init__(self) -> None:
        self.waiters = {}

    def set(self) -> None:
        """Fire, and call the subscribers now."""
        woken: list[Waiters] = []
        self.fire(woken)
        wake_all(woken)


def wake_all(woken: list[Waiters] | None) -> None:
    for waiters in woken or ():
        for wake in waiters.copy():
            if waiters.pop(wake, False):
                wake()
