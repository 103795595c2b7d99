"""Whether this thread is running finalisers for the cycle collector, and how long those may wait.

The collector takes whichever thread allocates. On any but the main one, the work that a finaliser waits for may be the
very work that it has interrupted.
"""

from __future__ import annotations

import functools
import gc
import threading
from operator import methodcaller

_PATIENCE_SECONDS = 1.0  # for all the finalisers of one collection


class _ThisThread(threading.local):
    patience: float | None = None  # None outside a collection

    # The collector calls back with the name of its phase. Every step is built in, since a callback in Python would
    # swallow a Ctrl-C.
    start = property(methodcaller("__setattr__", "patience", _PATIENCE_SECONDS))
    stop = property(methodcaller("__setattr__", "patience", None))


_this_thread = _ThisThread()
gc.callbacks.append(functools.partial(getattr, _this_thread))


def is_collecting() -> bool:
    return _this_thread.patience is not None


def may_hold_up_work() -> bool:
    return is_collecting() and threading.get_ident() != threading.main_thread().ident


def is_out_of_patience(waited: float) -> bool:
    """Count ``waited`` seconds against the collection that may be holding up work on this thread, if there is one."""
    if _this_thread.patience is None or not may_hold_up_work():
        return False
    _this_thread.patience -= waited
    return _this_thread.patience <= 0
