"""``request``: admission, a group and a timeout in one."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextvars import Token
from time import monotonic
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from .._base.call_site import user_site
from .._base.errors import OverloadError
from .._placement.scope import Scope, current_scope, enter_scope, leave_scope
from .._runtime import waits
from .._runtime.call_lock import CALL_LOCK, holds_call_lock
from .._runtime.executor import current_runtime
from .._runtime.groups import checked_priority, leave_group, open_group
from .._runtime.runtime import Runtime
from .._runtime.suspend import after_this_step, await_on, block_on, loop_turn_is_due, running_trio, yield_to_loop
from .._runtime.timers import checked_seconds
from .._scheduler.group import Account, Group, Stop
from .calls import raise_if_stopped
from .forecast import Admission, forecast_for


def request(*, timeout: float | None = None, max_wait: float | None = None, priority: float = 0) -> Request:
    """Admission, a group and a timeout in one, for ``async with``.

    Raises ``OverloadError`` before the body starts if it is not admitted within ``max_wait``, or if the work ahead of
    it would use up its ``timeout``. Later it raises ``TimeoutError``.
    """
    return Request(timeout, max_wait, priority)


class _Request:
    _runtime: Runtime
    _group: Group
    _token: Token[Scope]

    def __init__(self, timeout: float | None, max_wait: float | None, priority: float) -> None:
        self._timeout = math.inf if timeout is None else checked_seconds("timeout", timeout)
        self._max_wait = math.inf if max_wait is None else checked_seconds("max_wait", max_wait)
        self._priority = checked_priority(priority)
        self._site = user_site()
        self._account: Account | None = None
        self._admission: Admission | None = None
        self._arrived = self._queued_seconds = 0.0

    @property
    def queued_seconds(self) -> float:
        """Its wait for admission."""
        return self._queued_seconds

    @property
    def busy_seconds(self) -> float:
        """The time that the executor's threads have spent in its work so far."""
        return 0.0 if self._account is None else self._account.busy_seconds()

    def _arrive(self) -> None:
        if self._account is not None:
            raise RuntimeError("a request is entered only once: call request() again")
        waits.refuse_in_kernel("request")
        scope = current_scope()
        outer = open_group(scope)
        self._runtime = current_runtime(scope)
        self._account = Account(outer.account if outer else None)
        self._group = Group(outer, self._priority, self._account)
        self._arrived = monotonic()

    def _seconds_left(self) -> float:
        return self._arrived + self._timeout - monotonic()

    def _may_have_to_wait(self) -> bool:
        """An estimate on the safe side. To ask the scheduler would hold up the event loop for every request."""
        runtime = self._runtime
        scheduler, budget = runtime.scheduler, runtime.scheduler.budget
        nodes = len(scheduler.inbox) + budget.nodes + budget.unbegun_calls
        is_roomy = 2 * nodes < budget.max_nodes and 2 * (budget.bytes + runtime.unheard_bytes) < budget.max_bytes
        return not is_roomy or bool(budget.line or budget.admitted)

    @contextlib.contextmanager
    def _in_line(self) -> Iterator[float]:
        """Around the wait for admission. Gives the seconds that it may take."""
        budget = self._runtime.scheduler.budget
        patience = min(self._max_wait, self._timeout)
        with CALL_LOCK:
            budget.waiting_requests += 1
        try:
            yield patience
        except TimeoutError:
            raise_if_stopped()  # the timeout of a request around this one
            raise self._rejection(f"too much work was still pending after {patience:g} s") from None
        finally:
            self._queued_seconds = monotonic() - self._arrived
            with CALL_LOCK:
                budget.waiting_requests -= 1

    def _rejection(self, reason: str) -> OverloadError:
        with CALL_LOCK:
            self._runtime.scheduler.budget.rejected_requests += 1
        return OverloadError(f"the request was not admitted: {reason}")

    def _admit(self, **changes: Any) -> None:
        runtime, left = self._runtime, self._seconds_left()
        if runtime.closed and not current_scope().in_kernel():
            raise runtime.closed_error()
        assert self._account is not None
        if self._account.outer is None:  # or the request around it has answered for its work
            admission = forecast_for(runtime).admission(runtime, self._site, self._group, left)
            if admission.is_hopeless:
                raise self._rejection(
                    f"with the work ahead of it, it would take about {admission.seconds:.3g} s, "
                    f"and its timeout is {self._timeout:g} s"
                )
            admission.begin()
            self._admission = admission
        self._token = enter_scope(group=self._group, **changes)

    def _leave(self, failed: bool) -> None:
        leave_scope(self._token)
        if self._admission is not None:
            self._admission.end(failed)
        leave_group(self._group, failed)

    def _timeout_error(self) -> TimeoutError:
        return TimeoutError(f"the request timed out after {self._timeout:g} s")


class _Deadline:
    """Cancels the task's awaits inside it, and then raises ``TimeoutError``, by the running loop's own means."""

    def __init__(self, seconds: float) -> None:
        seconds = max(0.0, seconds)
        trio = running_trio()
        self._scope = None if trio is None else trio.move_on_after(seconds)
        self._timeout = None if trio is not None or seconds == math.inf else asyncio.timeout(seconds)

    async def __aenter__(self) -> None:
        if self._scope is not None:
            self._scope.__enter__()
        elif self._timeout is not None:
            await self._timeout.__aenter__()

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._timeout is not None:
            await self._timeout.__aexit__(error_type, error, traceback)
        elif self._scope is not None:
            self._scope.__exit__(error_type, error, traceback)
            if self._scope.cancelled_caught:
                raise TimeoutError from error


class Request(_Request):
    _deadline: _Deadline

    if not TYPE_CHECKING:

        def __enter__(self):
            raise TypeError("ae.request() is for `async with`. In code that blocks, use `with ae.sync.request():`.")

        __exit__ = None

    async def __aenter__(self) -> Self:
        self._arrive()
        if loop_turn_is_due() and not self._runtime.scheduler.budget.line:
            await yield_to_loop()  # or a client that retries at once after each refusal would freeze the loop
        if self._may_have_to_wait():
            with self._in_line() as patience:
                async with _Deadline(patience):
                    await await_on(waits.throttled(self._runtime, after_this_step, self._priority), may_yield=False)
        self._deadline = _Deadline(self._seconds_left())
        self._admit()
        await self._deadline.__aenter__()
        return self

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._leave(error_type is not None)
        try:
            await self._deadline.__aexit__(error_type, error, traceback)
        except TimeoutError as timeout:
            raise self._timeout_error() from timeout.__cause__


class BlockingRequest(_Request):
    _timer: threading.Timer | None = None

    def __enter__(self) -> Self:
        self._arrive()
        if self._may_have_to_wait():
            steps = waits.throttled(self._runtime, lambda end_turn: end_turn(), self._priority)
            with self._in_line() as patience:
                block_on(steps, patience, "too much work is pending", "Use `async with ae.request()`.")
        if self._timeout == math.inf:
            self._admit()
            return self
        outer = current_scope()
        self._stop = Stop(outer.stop)
        self._expires = self._arrived + self._timeout
        self._admit(stop=self._stop, before_op=functools.partial(self._before_op, outer.before_op))
        # The timer ends a wait, and stops the ops that are only ever called under the call lock.
        timer = threading.Timer(min(self._seconds_left(), threading.TIMEOUT_MAX), self._expire)
        timer.name, timer.daemon = "asyncexec timeout", True
        try:
            timer.start()
        except BaseException:
            self._leave(True)
            raise
        self._timer = timer
        return self

    def _before_op(self, outer: Callable[[], object] | None) -> None:
        if monotonic() >= self._expires:
            if not holds_call_lock():  # under it, this may be the second node of an op
                self._expire()
            raise_if_stopped()
        if outer is not None:
            outer()

    def _expire(self) -> None:
        with CALL_LOCK:
            if self._stop.make_error is not None or not self._group.open:
                return
            self._stop.make_error = self._timeout_error
            self._expires = -math.inf
        self._stop.set()

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._leave(error_type is not None)
        if self._timer is not None:
            self._timer.cancel()
            if self._runtime.may_wait():
                self._timer.join()
