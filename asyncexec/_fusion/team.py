"""How a device's idle workers take a share of its fused runs."""

from __future__ import annotations

import threading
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
        self.slots: Any = JobSlots and JobSlots(workers, spin_seconds)  # where runs are posted. Uncompiled, none is.
        self._seen = threading.local()

    @property
    def assistants(self) -> int:
        """How many threads are inside ``assist``."""
        return int(self.slots.assistants)

    def assist(self) -> bool:
        """Take blocks of posted runs, without the interpreter lock, until none has come for ``spin_seconds``.

        True means that it was recalled instead: look for other work, and if there is none call it again. A recall
        since this thread's last call counts, so that none is lost between a look at the queue and this call.
        """
        was_recalled: bool = self.slots.assist(getattr(self._seen, "recalls", 0))
        if was_recalled:
            self._seen.recalls = self.slots.recalls
        return was_recalled

    def recall(self) -> None:
        """Make every assistant return after its present block."""
        self.slots.recall()
