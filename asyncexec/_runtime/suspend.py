"""Two ways to run a wait: blocking the thread, or suspending an asyncio or trio task.

A wait is written once, as a generator that yields each signal it needs.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import sys
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from .._base.call_site import site_text, user_site
from .._base.errors import WouldBlockError, logger
from .._placement.scope import Scope, current_scope
from .._scheduler.node import Cell
from .._scheduler.signal import UNGROUPED, Signal
from .call_lock import holds_call_lock, released
from .collector import is_out_of_patience
from .pool import this_worker
from .runtime import live_runtimes

T = TypeVar("T")
Steps = Generator[Signal | Cell, None, T]

# A blocked thread looks up this often, since not every platform lets Ctrl-C interrupt a lock.
_SLICE_SECONDS = 0.1
_LOOP_PATIENCE_SECONDS = 0.1
# How long a task may go on through awaits that need not wait.
_TURN_SECONDS = 0.001

_warned_lines: set[str] = set()


class _ThisThread(threading.local):
    turn_ends = 0.0


this_thread = _ThisThread()


def refuse_if_strict() -> None:
    """For every call that needs a handle's value, ready or not."""
    scope = current_scope()
    if scope.strict and scope.forbids_blocking():
        raise WouldBlockError(
            "this call needs a handle's value inside no_blocking(strict=True), and would block if that were not "
            "computed yet. Await the handle and use the array that it gives, or move the code to ae.to_thread()."
        )


def loop_turn_is_due() -> bool:
    """Whether an await that need not wait should ``yield_to_loop``, so that timeouts and other tasks can run."""
    return monotonic() >= this_thread.turn_ends


async def yield_to_loop() -> None:
    if (trio := running_trio()) is not None:
        await trio.lowlevel.checkpoint()
    elif asyncio._get_running_loop() is not None:
        await asyncio.sleep(0)
    this_thread.turn_ends = monotonic() + _TURN_SECONDS


def waiter_in(scope: Scope) -> object:
    """How a task or thread appears among a signal's waiters, for a group's cancellation to see."""
    return scope.group or UNGROUPED


def block_on(
    steps: Steps[T],
    timeout: float | None,
    reason: str = "a handle is not computed yet",
    remedy: str = "Await the handle, or ae.gather(), first.",
) -> T:
    start = monotonic()
    scope = current_scope()
    try:
        while True:
            try:
                signal = next(steps)
            except StopIteration as stop:
                result: T = stop.value
                break
            if scope.forbids_blocking():
                raise WouldBlockError(f"this call would block inside no_blocking(), since {reason}. {remedy}")
            if holds_call_lock():  # a finaliser or signal handler, which is no part of the code that it interrupted
                with released():
                    _block(signal, Scope(), start, timeout, reason, remedy)
            else:
                while not _block(signal, scope, start, timeout, reason, remedy):
                    pass
            del signal  # a cell holds its data, which the next step would have to copy before writing
    finally:
        steps.close()
    if scope.stop is not None:
        scope.stop.check()
    return result


def _block(signal: Signal | Cell, scope: Scope, start: float, timeout: float | None, reason: str, remedy: str) -> bool:
    """False if the wait must begin again, since a stop has ended it and yet has not raised."""
    pool = this_worker.pool
    if holds_up_executors() or is_out_of_patience(0):
        raise _refusal_in_finaliser(reason)
    wakeup: SimpleQueue[None] = SimpleQueue()
    wake = functools.partial(wakeup.put, None)
    try:
        signal.subscribe(wake, waiter_in(scope))
        with _NO_DUTIES if pool is None and scope.before_op is None else _standing_aside(scope, wake) as stopped:
            while True:
                left = _SLICE_SECONDS if timeout is None else start + timeout - monotonic()
                try:
                    wakeup.get(timeout=max(0.0, min(left, _SLICE_SECONDS)))
                    return not stopped
                except Empty:
                    pass
                if left < _SLICE_SECONDS:
                    raise TimeoutError(f"timed out after {timeout} s: {reason}")
                if is_out_of_patience(_SLICE_SECONDS):
                    raise _refusal_in_finaliser(reason)
                if monotonic() - start >= _LOOP_PATIENCE_SECONDS:
                    _warn_if_loop_is_blocked(reason, remedy)
    finally:
        signal.unsubscribe(wake)


def holds_up_executors() -> bool:
    return sys.is_finalizing() or any(runtime.is_held_up() for runtime in live_runtimes.copy())


def _refusal_in_finaliser(reason: str) -> WouldBlockError:
    return WouldBlockError(
        f"{reason}, and this finaliser cannot wait, since it may be holding up that very work. "
        "Wait or save outside __del__: in a close() method, a with block or an atexit handler."
    )


_NO_DUTIES = contextlib.nullcontext()


@contextlib.contextmanager
def _standing_aside(scope: Scope, wake: Callable[[], object]) -> Iterator[list[None]]:
    """Around the wait of a kernel, or of code that can be stopped: others may have its place, and a stop ends it.

    A stop may spare this waiter, and then does not raise. So this gives a list that is filled if a stop has woken it.
    """
    pool, call = this_worker.pool, scope.call
    stops = [] if scope.stop is None else scope.stop.lineage()
    stopped: list[None] = []

    def on_stop() -> None:
        stopped.append(None)
        wake()

    try:
        for stop in stops:
            if stop.waiters is not None:
                stop.subscribe(on_stop)
        if stops:
            stops[0].check()
        if call is not None:
            call.begin_wait()
        try:
            with _NO_DUTIES if pool is None else pool.vacated():
                yield stopped
        finally:
            if call is not None:
                call.end_wait()
    finally:
        for stop in stops:
            stop.unsubscribe(on_stop)
    if stops:
        stops[0].check()


def _warn_if_loop_is_blocked(reason: str, remedy: str) -> None:
    # A notebook runs every cell on a loop's thread, and blocking there is what its user wants.
    if not has_event_loop() or "ipykernel" in sys.modules:
        return
    line = site_text(user_site())
    if line not in _warned_lines:
        _warned_lines.add(line)
        logger.warning("%s has blocked the event loop for over 100 ms, since %s. %s", line, reason, remedy)


async def await_on(steps: Steps[T], may_yield: bool = True) -> T:
    """``may_yield``: whether other tasks may have a turn after steps that did not wait."""
    scope = current_scope()
    has_waited = False
    try:
        while True:
            try:
                signal = next(steps)
            except StopIteration as stop:
                result: T = stop.value
                break
            has_waited = True
            while True:
                wake, woken = _task_waker()
                try:
                    signal.subscribe(wake, scope.group or UNGROUPED)
                    if scope.before_op is None and this_worker.pool is None:
                        await woken()
                        break
                    # A kernel or a call that runs a loop of its own, or a handler whose client may leave.
                    with _standing_aside(scope, wake) as stopped:
                        await woken()
                    if not stopped:
                        break
                finally:
                    signal.unsubscribe(wake)
            del signal
    finally:
        steps.close()
    if not has_waited:
        if scope.stop is not None:
            scope.stop.check()
        if may_yield and loop_turn_is_due():
            await yield_to_loop()
    return result


def after_this_step(callback: Callable[[], object]) -> None:
    """Run ``callback`` once the current task has next yielded to its loop."""
    if (trio := running_trio()) is not None:
        trio.lowlevel.current_trio_token().run_sync_soon(callback)
    else:
        asyncio.get_running_loop().call_soon(callback)


def has_event_loop() -> bool:
    return asyncio._get_running_loop() is not None or running_trio() is not None


def running_trio() -> Any:
    trio = sys.modules.get("trio")
    if trio is None:
        return None
    try:
        return trio if trio.lowlevel.in_trio_task() else None
    except AttributeError:  # older than 0.29, or another thread is still importing it
        try:
            trio.lowlevel.current_task()
        except (AttributeError, RuntimeError):
            return None
        return trio


def _task_waker() -> tuple[Callable[[], None], Callable[[], Awaitable[Any]]]:
    """A callback that any thread may call, even after the loop has closed, and a function for the wait that it ends."""
    if "trio" in sys.modules and (trio := running_trio()) is not None:
        event = trio.Event()
        return functools.partial(_wake, trio.lowlevel.current_trio_token().run_sync_soon, event.set), event.wait
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    return functools.partial(_wake, loop.call_soon_threadsafe, _set_unless_cancelled, future), lambda: future


def _wake(schedule: Callable[..., object], *call: Any) -> None:
    try:
        schedule(*call)
    except RuntimeError:
        pass  # the waiter's loop has closed


def _set_unless_cancelled(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
