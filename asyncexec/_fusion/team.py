"""How a device's idle workers take a share of its fused runs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from .block_loop import JobSlots


class Team:
    """Shared by the ``workers`` threads of a device. Any number of them may lead a run while the others assist.

    A worker with nothing to do runs::

        while not queue and team.assist():
            pass

    and sleeps only then. Whoever fills the queue calls ``recall``. A forked child makes a new team.
    """

    def __init__(self, workers: int, spin_seconds: float = 200e-6) -> None:
        if workers < 1:
            raise ValueError(f"a team needs at least one worker, not {workers}")
        self.workers = workers
        self.slots: Any = JobSlots and JobSlots(workers, spin_seconds)  # where compiled runs are posted
        self.tasks: list[Callable[[Callable[[], bool]], None]] = []  # runs by ufunc calls
        self._mark = object()  # renewed by each recall
        self._seen = threading.local()
        self._first_mark = self._mark
        self._calling_ufuncs: set[int] = set()

    @property
    def assistants(self) -> int:
        """How many threads are inside ``assist``."""
        return len(self._calling_ufuncs) + (self.slots.assistants if self.slots else 0)

    def assist(self) -> bool:
        """Take blocks of posted runs, without the interpreter lock, until none has come for ``spin_seconds``.

        True means that it was recalled instead: look for other work, and if there is none call it again. A recall
        since this thread's last call counts, so that none is lost between a look at the queue and this call.
        """
        mark = getattr(self._seen, "mark", self._first_mark)
        while True:
            recalls = self.slots.recalls if self.slots else 0
            if mark is not self._mark:
                self._seen.mark = self._mark
                return True
            if task := next(iter(self.tasks[:]), None):
                self._calling_ufuncs.add(threading.get_ident())
                try:
                    task(lambda: mark is not self._mark)
                finally:
                    self._calling_ufuncs.discard(threading.get_ident())
            elif not (self.slots and self.slots.assist(recalls)) and not self.tasks:
                return False

    def recall(self) -> None:
        """Make every assistant return after its present block."""
        self._mark = object()
        if self.slots:
            self.slots.recall()
