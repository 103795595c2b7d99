"""Starting a thread, the same way on every version of Python."""

from __future__ import annotations

import contextvars
import sys
import threading
from collections.abc import Callable


def started_thread(target: Callable[[], object], name: str, *, daemon: bool) -> threading.Thread:
    """Raises RuntimeError if there is no thread to be had."""
    if sys.is_finalizing():  # Python 3.11 would wait for ever for it to begin
        raise RuntimeError("cannot start a thread, since Python is shutting down")
    thread = threading.Thread(target=target, name=name, daemon=daemon)
    # An empty context, since free-threaded builds pass on the starter's, and the thread object keeps it.
    contextvars.Context().run(thread.start)
    return thread
