"""The one lock that users' threads take to enqueue."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

from .._base.locks import fork_safe_lock

# Makes a caller's few steps atomic: admitting a node, finding a kept copy, giving an array its next value.
# Its holder never waits for anything. It is re-entrant, since a finaliser or signal handler may enqueue at any point.
CALL_LOCK = fork_safe_lock()
holds_call_lock: Callable[[], bool] = CALL_LOCK._is_owned  # type: ignore[attr-defined]

# The threads that are inside ``released``. Each may have found a runtime open, and be about to hand it a node, so no
# runtime stops meanwhile.
interrupted_callers: list[int] = []


@contextlib.contextmanager
def released() -> Iterator[None]:
    """Give up the lock, if this thread holds it, while a finaliser or signal handler that interrupted it waits.

    To the interrupted steps, what other threads do meanwhile is no different from what the handler may do itself.
    """
    if not holds_call_lock():
        yield
        return
    thread = threading.get_ident()
    interrupted_callers.append(thread)
    depth = CALL_LOCK._release_save()  # type: ignore[attr-defined]
    try:
        yield
    finally:
        CALL_LOCK._acquire_restore(depth)  # type: ignore[attr-defined]
        interrupted_callers.remove(thread)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=interrupted_callers.clear)
