"""Locks that are safe across a fork and a Ctrl-C."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any


def interrupt_safe_lock() -> threading.RLock:
    """A re-entrant lock that a signal handler's exception cannot leave held, in a ``with`` statement."""
    lock = threading.RLock()
    if sys.version_info[:2] != (3, 14):
        return lock
    # Python 3.14 runs handlers between a built-in __enter__ and its block (python/cpython#148874), but not when a
    # Python function returns. __exit__ stays built in, since they do run when a Python function starts.
    guarded: threading.RLock = type("RLock", (type(lock),), {"__slots__": (), "__enter__": _enter})()
    return guarded


def _enter(lock: Any) -> None:
    depth = lock._recursion_count()
    try:
        lock.acquire()
    except BaseException:
        if lock._recursion_count() > depth:
            lock.release()
        raise


def fork_safe_lock() -> threading.RLock:
    """A fork waits for this lock, so the child never inherits work that another thread had half done under it."""
    lock = interrupt_safe_lock()
    if hasattr(os, "register_at_fork"):
        reset = lock._at_fork_reinit  # type: ignore[attr-defined]
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=reset)
    return lock


# Held around a late import. A child that is forked in the middle of one would wait forever for that module's lock.
IMPORTING = fork_safe_lock()
