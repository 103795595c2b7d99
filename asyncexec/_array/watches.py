"""Telling those who captured an array's value that a write has replaced it. The call lock guards everything here."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

from .._runtime.call_lock import CALL_LOCK
from .._scheduler.node import Value

_watches: dict[weakref.ref[Value], weakref.WeakSet[Watch]] = {}
_snapshots: weakref.WeakSet[Value] = weakref.WeakSet()


class Watch:
    """``written`` turns true when an array that had one of the values gets its next one."""

    def __init__(self) -> None:
        self.written = False
        self._read: dict[Any, int] = {}  # storages, with their versions when first read

    def note_read(self, storage: Any) -> None:
        """Its value is not watched yet, since a read that exports the memory counts as a write."""
        self._read.setdefault(storage, storage.node_id)

    def add_what_was_read(self) -> None:
        read, self._read = self._read, {}
        with CALL_LOCK:
            for storage, version in read.items():
                self.add([storage.current()])
                self.written = self.written or storage.node_id != version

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
