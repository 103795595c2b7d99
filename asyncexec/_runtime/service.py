"""Starting a runtime's threads, and seeing them end."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable

from .._base.locks import interrupt_safe_lock
from .._base.threads import started_thread
from .._scheduler.signal import Event, Waiters, wake_all
from .thread_cache import ThreadCache


class Service:
    """Owns every thread of one runtime."""

    def __init__(self, on_error: Callable[[Exception], object]) -> None:
        self._on_error = on_error
        self._threads: set[threading.Thread] = set()
        self._last: threading.Thread | None = None
        self._prune_at = 16
        self.finished = Event()
        self.stopped = Event()  # for whoever keeps a thread waiting, which must now end
        self.cache = ThreadCache(self.start_thread)
        # Two, so that a user's callback can wait for another future.
        self.futures = SerialThread(self.cache, "asyncexec futures")
        self.callbacks = SerialThread(self.cache, "asyncexec callbacks")

    def start_thread(self, target: Callable[[], object], name: str) -> None:
        """Start a thread that closing waits for. Raises RuntimeError if the system has none to give.

        Hold no lock: this waits for the new thread, on which a finaliser may want that lock first.
        """

        def run() -> None:
            self._threads.add(threading.current_thread())
            try:
                target()
            except Exception as error:
                self._on_error(error)

        if len(self._threads) >= self._prune_at:
            self._threads.difference_update([thread for thread in self.own_threads() if not thread.is_alive()])
            self._prune_at = 2 * len(self._threads) + 16
        # A daemon, since other threads are joined before atexit could close the runtime.
        self._threads.add(started_thread(run, name, daemon=True))

    def own_threads(self) -> list[threading.Thread]:
        return list(self._threads.copy())

    def finish(self, clean_up: Callable[[], object]) -> None:
        """Called by one thread once the runtime has stopped: outlast the others, clean up, and fire ``finished``."""
        this = threading.current_thread()
        self.cache.stop()
        self.stopped.set()
        while others := [thread for thread in self.own_threads() if thread is not this and thread.is_alive()]:
            for thread in others:
                thread.join()
        try:
            clean_up()
        finally:
            self._last = this
            woken: list[Waiters] = []
            self.finished.fire(woken)
            wake_all(woken)

    def join(self) -> None:
        """Wait for the thread that calls ``finish``."""
        if self.finished.waiters is not None:
            fired = threading.Event()
            self.finished.subscribe(fired.set)
            fired.wait()
        assert self._last is not None
        self._last.join()


class SerialThread:
    """Runs calls one after another, on a thread that it holds only while there are some."""

    def __init__(self, cache: ThreadCache, name: str) -> None:
        self._cache, self._name = cache, name
        self._calls: deque[Callable[[], object]] = deque()
        self._lock = interrupt_safe_lock()
        self._is_served = False

    def call_soon(self, call: Callable[[], object]) -> None:
        with self._lock:
            self._calls.append(call)
            was_served, self._is_served = self._is_served, True
        if was_served:
            return
        try:
            self._cache.run(self._serve, self._name)
        except RuntimeError:
            self._serve()  # better on this thread than never

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._calls:
                    self._is_served = False
                    return
            contextvars.Context().run(self._calls.popleft())
