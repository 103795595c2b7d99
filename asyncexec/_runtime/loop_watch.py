"""Noticing that ops which run on their caller keep an event loop from turning."""

from __future__ import annotations

import asyncio
import sys
import threading
from time import monotonic
from types import CodeType

from .._base.call_site import site_text, user_site
from .._base.errors import logger
from .suspend import after_this_step, running_trio

_PATIENCE_SECONDS = 0.1
# Of a longer gap between two notes, the rest went to something other than ops.
_LONGEST_GAP_SECONDS = 0.005

# By function, or one loop would be reported at each of its lines in turn.
_warned: set[CodeType] = set()


class _Stretch:
    """The ops since a loop last turned."""

    def __init__(self, loop: object) -> None:
        self.loop = loop
        self.last_note = monotonic()
        self.seconds = 0.0
        self.is_reported = False

    def end(self) -> None:
        self.loop = None


class _ThisThread(threading.local):
    stretch: _Stretch | None = None


_this_thread = _ThisThread()


def note_inline_work() -> None:
    """Call after every few hundred microseconds of ops that ran on this thread."""
    loop: object = asyncio._get_running_loop()
    if loop is None:
        if (trio := running_trio()) is None:
            return
        loop = trio.lowlevel.current_trio_token()
    stretch = _this_thread.stretch
    if stretch is None or stretch.loop is not loop:
        stretch = _this_thread.stretch = _Stretch(loop)
        after_this_step(stretch.end)
        return
    now = monotonic()
    stretch.seconds += min(now - stretch.last_note, _LONGEST_GAP_SECONDS)
    stretch.last_note = now
    if stretch.seconds > _PATIENCE_SECONDS and not stretch.is_reported:
        stretch.is_reported = True
        site = user_site()
        # A notebook runs every cell on a loop's thread.
        if site[0] not in _warned and "ipykernel" not in sys.modules:
            _warned.add(site[0])
            logger.warning(
                "Ops on handles at %s have kept the event loop busy for over 100 ms. "
                "Put that code in a function, and await ae.to_thread(function).",
                site_text(site),
            )
