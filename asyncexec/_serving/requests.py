"""``request``: admission, a group and a timeout in one."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from time import monotonic, perf_counter
from types import TracebackType
from typing import TYPE_CHECKING, Self

from .._base.call_site import user_site
from .._base.errors import OverloadError
from .._base.locks import fork_safe_lock
from .._placement.scope import Scope, current_scope, enter_scope, leave_scope, set_scope
from .._runtime import waits
from .._runtime.call_lock import CALL_LOCK, holds_call_lock
from .._runtime.executor import current_runtime
from .._runtime.groups import checked_priority, leave_group
from .._runtime.records import ServingRecord
from .._runtime.runtime import Runtime
from .._runtime.suspend import after_this_step, await_on, block_on, loop_turn_is_due, yield_to_loop
from .._runtime.timers import checked_seconds
from .._scheduler.group import Account, Group, Stop
from .calls import raise_if_stopped
from .deadline import Deadline
from .forecast import forecast_for

# Only for the token that it gives, which no other context can reset.
_entered: ContextVar[None] = ContextVar("asyncexec.request")
_next_number = itertools.count(1).__next__
_COUNTING = fork_safe_lock()


def request(
    *, timeout: float | None = None, max_wait: float | None = None, priority: float = 0, name: str | None = None
) -> Request:
    """Run the body of an ``async with`` block as one request: admission, a group and a timeout in one.

    The request is admitted once pending work is under half of the executor's limits. It is refused at once if the work
    ahead of it would use up its timeout, so a timeout alone sheds load. Among requests of one priority the oldest goes
    first, but a small one does not wait for large ones. When the block is left by an exception, the timeout included,
    its pending work stops. In code that blocks, use ``sync.request``, and in an ASGI application
    ``asgi.RequestMiddleware``.

    Args:
        timeout: The seconds that the request may take, its wait for admission included.
        max_wait: The seconds that it may wait for admission.
        priority: Requests with a higher number are admitted first, and their calls and ops run first.
        name: What kind of request this is, such as a route. The executor learns what requests cost for each name, and
            profiles show it. By default each line that calls ``request`` is a kind of its own.

    Returns:
        An async context manager, to be entered once, and left in the same task. It gives itself, with two figures for
        logs: ``queued_seconds`` and ``busy_seconds``.

    Raises:
        OverloadError: It was not admitted, and the body never started. This is a ``TimeoutError`` too, so catch it
            first.
        TimeoutError: The timeout passed, and cancelled the body.
        ExecutorClosedError: The executor is closed.
        RuntimeError: It was entered twice, or inside a kernel, or was left in another context than it was entered in.

    Examples:
        >>> import asyncio, numpy as np, asyncexec as ae
        >>> async def handle(values):
        ...     try:
        ...         async with ae.request(timeout=30, name="median"):
        ...             return 200, float(await ae.to_thread(np.median, values))
        ...     except ae.OverloadError:
        ...         return 503, None
        ...     except TimeoutError:
        ...         return 504, None
        >>> asyncio.run(handle([1, 5, 2]))
        (200, 2.0)
    """
    return Request(timeout, max_wait, priority, name)


class _Request:
    _runtime: Runtime
    _group: Group

    def __init__(self, timeout: float | None, max_wait: float | None, priority: float, name: str | None) -> None:
        self._timeout = math.inf if timeout is None else checked_seconds("timeout", timeout)
        self._max_wait = math.inf if max_wait is None else checked_seconds("max_wait", max_wait)
        self._priority = checked_priority(priority)
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        self._name = user_site() if name is None else name
        self._account: Account | None = None
        self._tokens: tuple[Token[Scope], Token[None]] | None = None
        self._stop: Stop | None = None  # for code that no task's cancellation can reach
        self._expires = math.inf
        self._plain_seconds = 0.0  # its forecast, if one was made
        self._record: ServingRecord | None = None

    @property
    def queued_seconds(self) -> float:
        """The seconds that it has waited for admission, and that its calls have waited for a thread or a batch."""
        return 0.0 if self._account is None else self._account.queued_seconds

    @property
    def busy_seconds(self) -> float:
        """The seconds that the executor's threads have spent in its work so far, with its share of each batch."""
        return 0.0 if self._account is None else self._account.busy_seconds()

    def _arrive(self) -> None:
        if self._account is not None:
            raise RuntimeError("a request is entered only once: call request() again")
        waits.refuse_in_kernel("request")
        scope, name = current_scope(), self._name
        outer = None if scope.group is None else scope.group.innermost_open()
        self._runtime = current_runtime(scope)
        self._forecast = forecast_for(self._runtime)
        self._account = account = Account(outer.account if outer else None)
        # Code objects are slow to hash, and those of different files compare equal.
        account.kind = self._forecast.kind_of(name if isinstance(name, str) else (id(name[0]), name[1]))
        account.requests = ((name, _next_number()),)
        if profiles := self._runtime.profiles:
            self._record = ServingRecord("request", name, profiles, perf_counter(), account.requests)
        self._group = Group(outer, self._priority, account)
        self._arrived = monotonic()

    def _seconds_left(self) -> float:
        return self._arrived + self._timeout - monotonic()

    def _may_have_to_wait(self) -> bool:
        """An estimate on the safe side. To ask the scheduler would hold up the event loop for every request."""
        runtime = self._runtime
        scheduler, budget = runtime.scheduler, runtime.scheduler.budget
        nodes = len(scheduler.inbox) + budget.nodes + len(budget.waiting_calls)
        is_roomy = 2 * nodes < budget.max_nodes and 2 * (budget.bytes + runtime.unheard_bytes) < budget.max_bytes
        return not is_roomy or bool(budget.line or budget.admitted)

    @contextlib.contextmanager
    def _in_line(self) -> Iterator[float]:
        """Around the wait for admission. Gives the seconds that it may take."""
        waiting = self._runtime.scheduler.budget.waiting_requests
        patience = min(self._max_wait, self._timeout)
        assert self._account is not None
        try:
            waiting[self._account] = None
            yield patience
        except TimeoutError:
            raise_if_stopped()  # the timeout of a request around this one
            raise self._rejection(f"too much work was still pending after {patience:g} s") from None
        finally:
            waiting.pop(self._account, None)
            self._account.note_wait(monotonic() - self._arrived)

    def _rejection(self, reason: str) -> OverloadError:
        with _COUNTING:
            self._runtime.scheduler.budget.rejected_requests += 1
        return OverloadError(f"the request was not admitted: {reason}")

    def _admit(self, seconds_left: float) -> None:
        runtime, forecast, account = self._runtime, self._forecast, self._account
        if runtime.closed and not current_scope().in_kernel():
            raise runtime.closed_error()
        assert account is not None
        # Inside a request that has had work done, a refusal would waste that work.
        outer = account.outer
        is_fresh = outer is None or (outer.kind is not None and not outer.outermost().busy_seconds())
        if is_fresh and seconds_left < math.inf:
            self._plain_seconds = forecast.plain_seconds(runtime, account.kind, self._priority, seconds_left)
            if forecast.is_hopeless(self._plain_seconds, seconds_left):
                raise self._rejection(
                    f"with the work ahead of it, it would take about {self._plain_seconds * forecast.stretch:.3g} s, "
                    f"and its timeout is {self._timeout:g} s"
                )
            self._seconds_at_admission = seconds_left
        if self._record is not None:
            self._record.start = perf_counter()
        if self._stop is None:
            self._tokens = set_scope(current_scope().in_group(self._group)), _entered.set(None)
            return
        before_op = functools.partial(self._before_op, current_scope().before_op)
        self._tokens = enter_scope(group=self._group, stop=self._stop, before_op=before_op), _entered.set(None)
        if seconds_left < math.inf:
            self._expires = self._arrived + self._timeout
            # The timer ends a wait, and stops the ops that are only ever called under the call lock.
            runtime.coordinator.timers.set(self._expire, self._expires)

    def _before_op(self, outer: Callable[[], object] | None) -> None:
        if monotonic() >= self._expires:
            if not holds_call_lock():  # under it, this may be the second node of an op
                self._expire()
            raise_if_stopped()
        if outer is not None:
            outer()

    def _expire(self) -> None:
        if math.isfinite(self._expires):
            self._end_code(self._timeout_error)

    def _end_code(self, make_error: Callable[[], BaseException]) -> None:
        assert self._stop is not None
        with CALL_LOCK:  # so that the several nodes of one op are all refused, or none is
            self._stop.make_error = self._stop.make_error or make_error
            self._expires = -math.inf
        self._stop.set()

    def _lift_timeout(self) -> None:
        if self._expires > -math.inf:
            self._expires = math.inf
        self._runtime.coordinator.timers.cancel(self._expire)

    def _leave(self, error_type: type[BaseException] | None) -> None:
        if (record := self._record) is not None:
            record.figures = {"queued seconds": self.queued_seconds, "busy seconds": self.busy_seconds}
            record.publish(record.start, perf_counter(), error_type)
        if self._tokens is None:
            return
        (scope_token, token), self._tokens = self._tokens, None
        failed, account = error_type is not None, self._account
        leave_scope(scope_token)
        if self._stop is not None:
            self._lift_timeout()
        leave_group(self._group, failed)
        if account is not None:
            self._forecast.learn_cost(account, failed)
            if self._plain_seconds:
                elapsed = self._seconds_at_admission - self._seconds_left()
                self._forecast.learn_stretch(self._plain_seconds, self._seconds_at_admission, elapsed, failed)
        try:
            _entered.reset(token)
        except ValueError:
            if error_type is None or issubclass(error_type, Exception):  # else it is being torn down, from anywhere
                raise RuntimeError(
                    "a request was entered in one context and left in another, so its timeout did not cover the code "
                    "in between. FastAPI does that with a `def` dependency: use asyncexec.asgi.RequestMiddleware."
                ) from None

    def _timeout_error(self) -> TimeoutError:
        return TimeoutError(f"the request timed out after {self._timeout:g} s")


class _AsyncRequest(_Request):
    async def __aenter__(self) -> Self:
        self._arrive()
        try:
            if self._may_have_to_wait():
                with self._in_line() as patience:
                    async with Deadline(patience):
                        steps = waits.throttled(self._runtime, after_this_step, self._priority)
                        await await_on(steps, may_yield=False)
            left = self._seconds_left()
            self._admit(left)
            self._deadline = Deadline(left)
            await self._deadline.__aenter__()
        except BaseException as error:
            self._leave(type(error))
            if isinstance(error, OverloadError) and loop_turn_is_due():
                await yield_to_loop()  # or a client that retries at once after each refusal would freeze the loop
            raise
        return self

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self._deadline.__aexit__(error_type, error, traceback)
        except TimeoutError as timeout:
            error_type = TimeoutError
            raise self._timeout_error() from timeout.__cause__
        finally:
            self._leave(error_type)


class Request(_AsyncRequest):
    """What ``request`` gives."""

    __slots__ = ()

    if not TYPE_CHECKING:

        def __enter__(self):
            raise TypeError("ae.request() is for `async with`. In code that blocks, use `with ae.sync.request():`.")

        __exit__ = None


class BlockingRequest(_Request):
    """What ``sync.request`` gives."""

    def __enter__(self) -> Self:
        self._arrive()
        try:
            if self._may_have_to_wait():
                steps = waits.throttled(self._runtime, lambda end_turn: end_turn(), self._priority)
                with self._in_line() as patience:
                    block_on(steps, patience, "too much work is pending", "Use `async with ae.request()`.")
            if self._timeout < math.inf:
                self._stop = Stop(current_scope().stop)
            self._admit(self._seconds_left())
        except BaseException as error:
            self._leave(type(error))
            raise
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._leave(error_type)
