"""Decides when a program has earned generated code, and makes it on a thread that nobody waits for."""

from __future__ import annotations

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from .._base.errors import logger
from .._base.threads import started_thread
from . import machine_code

# In the units of ``Run.work``: some 20 ms on NumPy's loops, which is twice what compiling takes.
WORK_TO_PAY = 4e8
RUNS_TO_RECUR = 2
MAX_KERNELS = 256
_PATIENCE = 5  # seconds that a fork or the exit waits for a compilation, and we for another user of LLVM


class Variant:
    """A program for one pattern of broadcasting. ``kernel`` has generated steps, and is None until they are ready."""

    __slots__ = ("_runs", "_work", "kernel", "requested")

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.kernel: Any = None
        self._runs, self._work = 0, 0.0
        self.requested = False

    def has_earned_code(self, work: float) -> bool:
        """Counts a run that is about to start. Racing threads may lose a count, which does no harm."""
        earned = self._runs >= RUNS_TO_RECUR and self._work >= WORK_TO_PAY
        self._runs += 1
        self._work += work
        return earned


class Compiler:
    """Its thread exists only while there is something to compile."""

    def __init__(self) -> None:
        self._kept: deque[Variant] = deque()  # those with kernels, the oldest first
        self._has_complained = self._is_off = self._is_warm = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._requests: deque[tuple[Variant, Callable[[], Any]]] = deque()
        self._has_thread = threading.Lock()
        self._in_llvm = threading.Lock()
        self._forking = threading.Lock()
        self._fork_is_clean = False

    def request(self, variant: Variant, build: Callable[[], Any]) -> None:
        """``build`` gives the variant's kernel, or None if it would gain nothing."""
        variant.requested = True
        if self._is_off:
            return
        self._requests.append((variant, build))
        if self._has_thread.acquire(blocking=False):
            try:
                started_thread(self._serve, "asyncexec-compiler", daemon=True)
            except RuntimeError:  # no thread is to be had now, so the programs earn their code again
                self._forget_requests()
                self._has_thread.release()

    def warm_up(self) -> None:
        """Load LLVM now. Beside a running function, the two would contend for the interpreter lock for long."""
        if not self._is_warm and machine_code.why_unavailable() is None:
            self._is_warm = True
            self.request(Variant(), machine_code.warm_up)
            self.wait()

    def wait(self) -> None:
        """Until what has been requested is done."""
        for thread in threading.enumerate():
            if thread.name == "asyncexec-compiler":
                thread.join()

    def _forget_requests(self) -> None:
        while self._requests:
            self._requests.pop()[0].reset()

    def _serve(self) -> None:
        while True:
            while self._requests:
                with self._forking:  # locks are not fair, and a fork is to wait for one compilation at most
                    pass
                if not self._is_off and not machine_code.is_llvm_free(_PATIENCE):
                    self._forget_requests()
                    break
                with self._in_llvm:
                    self._compile(*self._requests.popleft())
                    if not self._is_off:
                        machine_code.free_unused()
            self._has_thread.release()
            # A request that came just before the release has started no thread.
            if not (self._requests and self._has_thread.acquire(blocking=False)):
                return

    def _compile(self, variant: Variant, build: Callable[[], Any]) -> None:
        if self._is_off or variant.kernel is not None:
            return
        try:
            variant.kernel = build()
        except Exception as error:
            self._is_off |= isinstance(error, ImportError | OSError)  # it is not this program's fault
            if not self._has_complained:
                self._has_complained = True
                logger.warning("Could not generate code, so a fused program stays on NumPy's loops", exc_info=True)
        if variant.kernel is not None:
            self._kept.append(variant)
        while len(self._kept) > MAX_KERNELS:
            self._kept.popleft().reset()  # if it is still in use, it soon earns its code again

    def before_fork(self) -> None:
        """A child must not inherit LLVM, or its import, half way through a change."""
        self._forking.acquire()
        self._fork_is_clean = self._in_llvm.acquire(timeout=_PATIENCE)

    def after_fork_in_parent(self) -> None:
        if self._fork_is_clean:
            self._fork_is_clean = False
            self._in_llvm.release()
        self._forking.release()

    def after_fork_in_child(self) -> None:
        self._is_off |= not (self._fork_is_clean and machine_code.is_llvm_free(0))
        self._forget_requests()
        self._start_afresh()

    def shut_down(self) -> None:
        """LLVM's globals are destroyed at exit, which would crash a thread that is still compiling."""
        self._is_off = True
        if self._in_llvm.acquire(timeout=_PATIENCE):
            self._in_llvm.release()


COMPILER = Compiler()
atexit.register(COMPILER.shut_down)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=COMPILER.before_fork,
        after_in_parent=COMPILER.after_fork_in_parent,
        after_in_child=COMPILER.after_fork_in_child,
    )
