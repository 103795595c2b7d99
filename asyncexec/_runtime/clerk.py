"""The thread that keeps the scheduler up to date while every worker is inside a kernel."""

from __future__ import annotations

import threading
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING

from .._core.signal import Event, wake_all

if TYPE_CHECKING:
    from .engine import Engine

# While callers wait for room, look this often: a dying value cannot ring, and an admitted caller may be gone.
_TICK_SECONDS = 0.05


class Clerk:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._turn: tuple[Event | None, float] = (None, 0.0)  # the admitted caller, and since when

    def ring(self) -> None:
        if self._bell.empty():
            self._bell.put(None)

    def serve(self) -> None:
        threading.current_thread().name = "asyncexec clerk"
        engine = self._engine
        budget = engine.scheduler.budget
        while not engine.stopped:
            try:
                self._bell.get(timeout=_TICK_SECONDS if budget.wanting_room or budget.line else None)
            except Empty:
                pass
            with engine.lock:
                if budget.admitted is not self._turn[0]:
                    self._turn = (budget.admitted, monotonic())
                elif budget.admitted is not None and monotonic() - self._turn[1] > _TICK_SECONDS:
                    budget.end_turn(budget.admitted)
                engine.scheduler.absorb()
                woken = engine.stir()
            wake_all(woken)
