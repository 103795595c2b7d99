"""Finds the hot lines, by looking at the stacks of the threads that are inside a twin.

Its thread exists only while there are such threads. It shares the interpreter lock with them, so it looks less often
once it has stopped learning anything.

It gets that lock where a thread lets go of it, or else after 5 ms. So it is blind to Python that runs for less than
that between two calls that free the lock, such as a recurrence between array ops, or the whole of a short handler.
Loops therefore count their turns and report themselves too, and calls are followed now and then to give their loops
that chance.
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
from .following import CallSite
from .loops.sites import LoopSite, choose_loop
from .reach import is_in_reach
from .registry import MAX_FRAMES, REPORTS, RUNNING, TWINS, Twin
from .twin import is_comprehension, twin_within_budget
from .uninterrupted import read_stacks

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.025
_IDLE_SECONDS = 0.5
_SHORTEST_DISTRUST, _LONGEST_DISTRUST = 0.02, 1.0  # seconds, until calls are followed on trust again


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
        self._trusted_at, self._distrust = time.monotonic(), _SHORTEST_DISTRUST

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
                stacks, reports = _stacks(), _reports()
                pause = min(pause * 1.1, _LONGEST_PAUSE)
                if stacks or reports:
                    seen_at = time.monotonic()
                    BUDGET.earn(seen_at - before)
                    if any([_visit(lines) for lines in (*map(_lines_of, stacks), *reports)]):  # noqa: C419 (visit each)
                        pause = _SHORTEST_PAUSE
                del stacks, reports
                if before - self._trusted_at > self._distrust:
                    self._trust_calls_again()
        except Exception:
            logger.exception("The search for hot lines has failed, so they stay as they are")
        else:
            self._stop()

    def _trust_calls_again(self) -> None:
        began = time.thread_time()
        for twin in list(TWINS[False].values()):
            for site in twin.sites:
                if isinstance(site, CallSite):
                    site.trust_again()
        self._trusted_at = time.monotonic()
        self._distrust = max(min(2 * self._distrust, _LONGEST_DISTRUST), 200 * (time.thread_time() - began))


def _visit(lines: list[tuple[Twin, int]]) -> bool:
    """One sample, from the innermost frame outward. Gives whether a line was hot for the first time."""
    loops: list[LoopSite] = []
    callee_gains = is_news = False
    for twin, line in lines:
        is_news |= line not in twin.samples
        twin.samples[line] += 1
        sites = twin.sites_at(line)
        for site in sites:
            if callee_gains or not isinstance(site, CallSite):
                site.heat()
        loops += [site for site in reversed(sites) if isinstance(site, LoopSite)]
        callee_gains = twin.code is not None and (twin.wait or any(site.may_gain() for site in twin.sites))
        twin.gains = callee_gains
    choose_loop(loops)
    return is_news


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


def _reports() -> list[list[tuple[Twin, int]]]:
    stacks = [REPORTS.popleft() for _ in range(len(REPORTS))]
    return [[(twin, line) for code, line in stack if line and (twin := RUNNING.get(code))] for stack in stacks]


def _stacks() -> list[list[_Position]]:
    """For each thread inside a twin, its frames from the innermost to the outermost twin."""
    stacks = []
    for frames in read_stacks(MAX_FRAMES):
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
