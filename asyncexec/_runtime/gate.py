"""The one lock that users' threads take, and locks that are safe across a fork."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable


def fork_safe_lock() -> threading.RLock:
    """A fork waits for this lock, so the child never inherits work that another thread had half done under it."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        reset = lock._at_fork_reinit  # type: ignore[attr-defined]
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=reset)
    return lock


# Makes a caller's few steps atomic: admitting a node, finding a kept copy, giving an array its next value.
# Its holder never waits for anything. It is re-entrant, since a finaliser may enqueue at any point.
GATE = fork_safe_lock()
holds_gate: Callable[[], bool] = GATE._is_owned  # type: ignore[attr-defined]
