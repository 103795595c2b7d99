"""Starting a runtime's threads, and seeing them end."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from .._base.locks import interrupt_safe_lock
from .._base.threads import started_thread
from .._scheduler.signal import Event, Waiters, wake_all

# How long a thread that is started on demand outlasts its work.
IDLE_SECONDS = 0.5


class Service:
    """Owns every thread of one runtime."""

    def __init__(self, on_error: Callable[[Exception], object]) -> None:
        self._on_error = on_error
        self._threads: set[threading.Thread] = set()
        self._last: threading.Thread | None = None
        self.finished = Event()
        # Two, so that a user's callback can wait for another future.
        self.futures = SerialThread(self, "asyncexec futures")
        self.callbacks = SerialThread(self, "asyncexec callbacks")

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

        self._threads.difference_update([thread for thread in self.own_threads() if not thread.is_alive()])
        # A daemon, since other threads are joined before atexit could close the runtime.
        self._threads.add(started_thread(run, name, daemon=True))

    def own_threads(self) -> list[threading.Thread]:
        return list(self._threads.copy())

    def finish(self, clean_up: Callable[[], object]) -> None:
        """Called by one thread once the runtime has stopped: outlast the others, clean up, and fire ``finished``."""
        this = threading.current_thread()
        self.futures.stop()
        self.callbacks.stop()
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
    """Runs calls one after another, on a thread that exists only while there are some."""

    def __init__(self, service: Service, name: str) -> None:
        self._service, self._name = service, name
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._lock = interrupt_safe_lock()
        self._is_served = False
        self._patience = IDLE_SECONDS

    def call_soon(self, call: Callable[[], object]) -> None:
        with self._lock:
            self._calls.put(call)
            was_served, self._is_served = self._is_served, True
        if was_served:
            return
        try:
            self._service.start_thread(lambda: self._serve(self._patience), self._name)
        except RuntimeError:
            contextvars.Context().run(self._serve, 0)  # better on this thread than never

    def stop(self) -> None:
        self._patience = 0
        self._calls.put(None)

    def _serve(self, patience: float) -> None:
        while True:
            try:
                call = self._calls.get(timeout=min(patience, self._patience))
            except Empty:
                with self._lock:
                    if self._calls.empty():
                        self._is_served = False
                        return
                continue
            if call is not None:
                contextvars.Context().run(call)
                del call  # it may hold an array
