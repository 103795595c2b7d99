"""The threads that a runtime starts on demand: for calls of ``to_thread``, streams, futures and callbacks.

A job goes to the thread that went idle last, whose caches are warm, or else to a new one. Whoever hands out jobs keeps
their number down. Nothing here takes a lock, so a finaliser or a signal handler may hand out a job too.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

# How long a thread outlasts its last job.
IDLE_SECONDS = 0.5

# A job may return a last step, such as waking its caller. That runs once the thread counts as idle, so that the
# caller's next job finds this thread and does not start another. It must be short.
Job = Callable[[], Callable[[], object] | None]
# What an idle thread does next, under the key 0: a job and the thread's name for it, or None to end. ``setdefault``
# decides between a caller and the thread itself in one step, so Ctrl-C cannot leave a thread taken but without a job.
_Assignment = dict[int, tuple[Job, str] | None]


class ThreadCache:
    def __init__(self, start_thread: Callable[[Callable[[], object], str], None]) -> None:
        self._start_thread = start_thread
        self._idle: dict[SimpleQueue[None], _Assignment] = {}
        self._is_stopped = False

    def run(self, job: Job, name: str) -> None:
        """Run ``job`` on another thread. Raises RuntimeError if the system has none to give."""
        entry = (job, name)
        while True:
            try:
                wakeup, assignment = self._idle.popitem()
            except KeyError:
                self._start_thread(functools.partial(self._serve, {0: entry}), name)
                return
            if assignment.setdefault(0, entry) is entry:
                wakeup.put(None)
                return

    def stop(self) -> None:
        """From now on a thread ends with its job."""
        self._is_stopped = True
        for wakeup in self._idle.copy():
            wakeup.put(None)

    def _serve(self, assignment: _Assignment) -> None:
        thread = threading.current_thread()
        while (entry := assignment.setdefault(0, None)) is not None:
            job, name = entry
            assignment[0] = entry = None  # a job may hold arrays
            if thread.name != name:
                thread.name = name
            last_step = job()
            wakeup: SimpleQueue[None] = SimpleQueue()
            assignment = self._idle[wakeup] = {}
            if last_step is not None:
                last_step()
            del job, last_step
            try:
                wakeup.get(timeout=0 if self._is_stopped else IDLE_SECONDS)
            except Empty:
                pass
            self._idle.pop(wakeup, None)
