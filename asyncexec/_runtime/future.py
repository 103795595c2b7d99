"""A ``concurrent.futures.Future`` of a value."""

from __future__ import annotations

import concurrent.futures
import functools
import threading
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from .._base.errors import logger
from .._placement.scope import current_scope
from .._scheduler.failure import release_frames
from .._scheduler.node import Cell, Value
from .._scheduler.signal import Signal
from .collector import is_collecting
from .pool import this_worker
from .suspend import Steps, block_on, waiter_in
from .waits import ended, on_host


class ValueFuture(concurrent.futures.Future[NDArray[Any]]):
    def __init__(self, value: Value) -> None:
        super().__init__()
        self._value: Value | None = value
        self._service = value.type.runtime.service
        self._steps: Steps[NDArray[Any]] | None = on_host(value)
        self._signal: Signal | Cell | None = None
        self._waiter = waiter_in(current_scope())
        self._settler: int | None = None  # the thread that is setting the outcome
        self._advance()

    def _advance(self) -> None:
        steps = self._steps
        if steps is None:
            return
        try:
            self._signal = signal = next(steps)
        except StopIteration as stop:
            self._settle(self.set_result, stop.value)
        except BaseException as error:
            release_frames(error)
            self._settle(self.set_exception, error)
        else:
            signal.subscribe(self._wake, self._waiter)

    def _wake(self) -> None:
        self._service.futures.call_soon(self._advance)

    def _settle(self, setter: Any, outcome: Any) -> None:
        self._steps = self._value = self._signal = None
        self._settler = threading.get_ident()
        try:
            setter(outcome)
        except concurrent.futures.InvalidStateError:
            pass  # cancelled meanwhile
        self._settler = None

    def add_done_callback(self, fn: Callable[[concurrent.futures.Future[NDArray[Any]]], object]) -> None:
        super().add_done_callback(functools.partial(_call_back, fn))

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        signal, had_steps = self._signal, self._steps is not None
        self._steps = self._value = self._signal = None
        if signal is not None:
            signal.unsubscribe(self._wake)
        if had_steps:
            self.set_running_or_notify_cancel()  # what wakes concurrent.futures.wait
        return True

    def _wait_as_a_handle_does(self, timeout: float | None) -> None:
        value = self._value
        if value is None:
            return
        runtime = value.type.runtime
        if this_worker.pool or current_scope().no_blocking or runtime.forked or runtime.is_held_up() or is_collecting():
            block_on(ended(value), timeout)

    def result(self, timeout: float | None = None) -> NDArray[Any]:
        self._wait_as_a_handle_does(timeout)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait_as_a_handle_does(timeout)
        return super().exception(timeout)


def _call_back(fn: Callable[[ValueFuture], object], future: Any) -> None:
    # A user's callback may be slow, or wait for another future, so it must not hold up the thread that settles them.
    if future._settler == threading.get_ident():
        future._service.callbacks.call_soon(functools.partial(_call_and_log, fn, future))
    else:
        fn(future)


def _call_and_log(fn: Callable[[ValueFuture], object], future: ValueFuture) -> None:
    try:
        fn(future)
    except BaseException:  # SystemExit too, which would end the thread that the other callbacks need
        logger.exception("The callback of a future raised")
