"""File work on a thread of its own, so that it holds neither an event loop nor a worker."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from .._base.threads import started_thread
from .._runtime.call_lock import released
from .._runtime.collector import may_hold_up_work
from .._runtime.suspend import Steps, holds_up_executors
from .._scheduler.signal import Event, Waiters, wake_all

T = TypeVar("T")

# Raises once nobody waits for the work any more. The work calls it between pieces.
Poll = Callable[[], None]
PIECE_BYTES = 2**20


class _Abandoned(BaseException):
    """Not an Exception, so that nothing takes it for a damaged file."""


def in_own_thread(work: Callable[[Poll], T]) -> Steps[T]:
    if holds_up_executors() or may_hold_up_work():  # a finaliser, which may not wait for another thread
        with released():
            return work(lambda: None)
    results: list[T] = []
    errors: list[BaseException] = []
    done, abandoned = Event(), threading.Event()

    def poll() -> None:
        if abandoned.is_set():
            raise _Abandoned

    def run() -> None:
        try:
            results.append(work(poll))
        except BaseException as error:
            if not abandoned.is_set():
                errors.append(error)
        woken: list[Waiters] = []
        done.fire(woken)
        wake_all(woken)

    try:
        try:
            # No daemon: at exit, an abandoned save still gets to remove its temporary file.
            started_thread(run, "asyncexec checkpoint", daemon=False)
        except RuntimeError:  # from Python 3.12 on, an atexit handler cannot start a thread
            run()
        yield done
    finally:
        abandoned.set()
    if errors:
        raise errors.pop()
    return results.pop()
