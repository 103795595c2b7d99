"""Telling those who captured an array's value that a write has replaced it. The call lock guards everything here."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from .._runtime.call_lock import CALL_LOCK
from .._scheduler.node import Value

_watches: dict[weakref.ref[Value], weakref.WeakSet[Watch]] = {}
_snapshots: weakref.WeakSet[Value] = weakref.WeakSet()


class Watch:
    """``written`` turns true when an array that had one of the values gets its next one."""

    def __init__(self) -> None:
        self.written = False

    def add(self, values: Iterable[Value]) -> None:
        with CALL_LOCK:
            for value in values:
                self.written = self.written or value in _snapshots
                _watches.setdefault(weakref.ref(value, _forget), weakref.WeakSet()).add(self)


def note_write(value: Value | None) -> None:
    if _watches and value is not None:
        for watch in _watches.pop(weakref.ref(value), ()):
            watch.written = True


def note_snapshot(value: Value) -> None:
    """Of memory that is exported. Nobody hears of a write to that, so it counts as written already."""
    _snapshots.add(value)


def _forget(key: weakref.ref[Value]) -> None:
    _watches.pop(key, None)
