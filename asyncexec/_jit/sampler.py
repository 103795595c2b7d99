"""Finds the hot lines, by looking at the stacks of the threads that are inside a twin.

Its thread exists only while there are such threads. It shares the interpreter lock with them, so it looks less often
once it has stopped learning anything.

It gets that lock where a thread lets go of it for long enough, or after 5 ms in which none has let go. So it is blind
to Python that runs for less than that between two calls that free the lock, such as a recurrence between array ops, or
the whole of a short handler. Loops therefore count their turns and sample their own thread too, and calls are followed
now and then to give their loops that chance.
"""

from __future__ import annotations

import os
import threading
import time
from types import CodeType
from typing import Any, NamedTuple

from .._base.errors import logger
from .._base.threads import started_thread
from .budget import BUDGET
from .reach import is_in_reach
from .registry import READS_STACKS, RUNNING, TWINS, Twin
from .samples import MAX_FRAMES, take_sample
from .twin import is_comprehension, twin_within_budget
from .uninterrupted import read_stacks

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.025
_IDLE_SECONDS = 0.5
_SHORTEST_NEGLECT, _LONGEST_NEGLECT = 0.02, 1.0  # seconds, until the sites that are off look again


class _Position(NamedTuple):
    """Holds no frame, which would keep the user's arrays alive."""

    code: CodeType
    line: int
    namespace: dict[str, Any]


class Sampler:
    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.is_running = False
        self._has_thread = threading.Lock()
        self._looked_at, self._neglect = time.monotonic(), _SHORTEST_NEGLECT

    def start(self) -> None:
        if self._has_thread.acquire(blocking=False):
            self.is_running = True
            try:
                started_thread(self._serve, "asyncexec-sampler", daemon=True)
            except RuntimeError:  # no thread is to be had now, so the next call tries again
                self._stop()

    def _stop(self) -> None:
        self._has_thread.release()
        self.is_running = False

    def _serve(self) -> None:
        pause, seen_at = _SHORTEST_PAUSE, time.monotonic()
        try:
            while (before := time.monotonic()) - seen_at < _IDLE_SECONDS:
                time.sleep(pause)
                stacks = _stacks()
                pause = min(pause * 1.1, _LONGEST_PAUSE)
                if stacks:
                    seen_at = time.monotonic()
                    BUDGET.earn(seen_at - before)
                    if any([take_sample(_lines_of(stack)) for stack in stacks]):  # noqa: C419 (each must be taken)
                        pause = _SHORTEST_PAUSE
                elif not READS_STACKS:
                    BUDGET.earn(time.monotonic() - before)
                del stacks
                if before - self._looked_at > self._neglect:
                    self._look_again()
        except Exception:
            logger.exception("The search for hot lines has failed, so they stay as they are")
        else:
            self._stop()

    def _look_again(self) -> None:
        began = time.thread_time()
        for twin in list(TWINS[False].values()):
            for site in twin.sites:
                site.look_again()
        self._looked_at = time.monotonic()
        self._neglect = max(min(2 * self._neglect, _LONGEST_NEGLECT), 200 * (time.thread_time() - began))


def _lines_of(stack: list[_Position]) -> list[tuple[Twin, int]]:
    entry = RUNNING.get(id(stack[-1].code))
    wait = entry is not None and entry.wait
    return [(twin, position.line) for position in stack if (twin := _twin_at(position, wait)) is not None]


def _twin_at(position: _Position, wait: bool) -> Twin | None:
    code = position.code
    twin = RUNNING.get(id(code)) or TWINS[wait].get(id(code))
    if twin is not None or is_comprehension(code) or not is_in_reach(code.co_filename):
        return twin
    return twin_within_budget(code, position.namespace, wait, is_last_chance=False)


def _stacks() -> list[list[_Position]]:
    """For each thread inside a twin, its frames from the innermost to the outermost twin."""
    stacks = []
    for frames in read_stacks(MAX_FRAMES) if READS_STACKS else ():
        while frames and id(frames[-1][0]) not in RUNNING:
            frames.pop()
        if frames:
            stacks.append([_Position(code, line or _line_at(code, at), names) for code, line, at, names in frames])
    return stacks


def _line_at(code: CodeType, offset: int) -> int:
    """The jump at the end of a turn, where a thread most often gives up the interpreter lock, can have no line."""
    last = 0
    for start, _, line in code.co_lines():
        if start > offset:
            break
        last = line or last
    return last


SAMPLER = Sampler()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SAMPLER._start_afresh)
