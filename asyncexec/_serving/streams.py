"""``stream``: a generator that runs off the event loop, on one thread for its whole life."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextvars import Context, copy_context
from queue import SimpleQueue
from time import perf_counter
from types import TracebackType
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from numpy.typing import NDArray

from .._base.errors import OverloadError
from .._base.thread_modes import swap_float_mode
from .._handle.handle import Handle
from .._placement.scope import Scope, current_scope
from .._runtime.executor import current_runtime
from .._runtime.groups import leave_group
from .._runtime.suspend import Steps, await_on
from .._scheduler.group import Account, Stop
from .call_pool import Runnable, pool_of
from .calls import Call, check_plain_function, enter_call_scope, group_for_call, opened, raise_if_stopped
from .kinds import Signature, signature_of

P = ParamSpec("P")
T = TypeVar("T")

# Each has a thread. Systems commonly allow a process some tens of thousands.
MOST_OPEN_STREAMS = 4096
_EXHAUSTED: Any = object()


@overload
def stream(fn: Callable[P, Iterable[Handle]], /, *args: P.args, **kwargs: P.kwargs) -> Stream[NDArray[Any]]: ...
@overload
def stream(fn: Callable[P, Iterable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Stream[T]: ...
def stream(fn: Callable[..., Iterable[Any]], /, *args: Any, **kwargs: Any) -> Stream[Any]:
    """Iterate over the generator ``fn(*args, **kwargs)`` off the event loop, such as one that gives a model's tokens.

    Each step runs only when its value is asked for. It waits its turn, is cancelled and has its value converted as a
    call of ``to_thread`` does. From its first step until it is closed the generator has a thread of its own, on which
    nothing else runs, so it may hold a lock, a thread-local mode or an SQLite connection across a ``yield``. Between
    steps it is in no other call's way, and is not pending work.

    Args:
        fn: A generator function, or any function that returns an iterator.
        *args: Passed to it as they are, with no copy.
        **kwargs: Passed likewise.

    Returns:
        An async iterator with an ``aclose()`` method. Use it with ``async with``, so that leaving early closes the
        generator at once. One that is dropped is closed too, and always on its own thread.

    Raises:
        TypeError: ``fn`` is an ``async def``, or, at the first step, it does not return an iterator.
        OverloadError: At the first step, the executor already has 4,096 open streams.
        ExecutorClosedError: At a step, the executor is closed.

    Examples:
        >>> import asyncio, asyncexec as ae
        >>> def halves(x):
        ...     while (x := x / 2) >= 1:
        ...         yield x
        >>> async def main():
        ...     async with ae.stream(halves, 8) as values:
        ...         return [value async for value in values]
        >>> asyncio.run(main())
        [4.0, 2.0, 1.0]
    """
    check_plain_function("stream", fn)
    signature = signature_of(fn, (*args, *kwargs.values()))
    return Stream(_Producer(_values(functools.partial(fn, *args, **kwargs)), signature))


def _values(function: Callable[[], Iterable[Any]]) -> Generator[Any, None, None]:
    """Even the call of the function is left to the first step. Closing this closes the user's generator."""
    values = function()
    if not isinstance(values, Iterator):
        name = type(opened("stream", values)).__name__
        raise TypeError(f"stream() takes a generator function, but this one returned {name}")
    yield from values


class _Producer:
    """A generator with its thread, context and group. To the code inside, it stands for whichever step is running."""

    def __init__(self, values: Generator[Any, None, None], signature: Signature) -> None:
        scope = current_scope()
        self.pool = pool_of(current_runtime(scope))
        self.values, self.signature = values, signature
        self.context, self.group, self.stop = copy_context(), group_for_call(scope), Stop(None)
        self.has_own_account = self.group.parent is None or self.group.parent.account is None
        # Its thread's work: a step that has begun, True to read the pool's inbox, or False to end.
        self.mailbox: SimpleQueue[_Step | bool] = SimpleQueue()
        self.has_thread = False  # guarded by the pool's lock
        self.has_entered = self.is_closed = False
        self.step: _Step | None = None

    def serve(self, first: _Step) -> None:
        """The life of its thread."""
        pool = self.pool
        message: _Step | bool = first
        while True:
            if message is True:
                pool.update()
            elif message is False:
                _Closing(self).run_unasked()
            else:
                message.run_here()
                pool.end(message)
            del message
            if self.is_closed:
                with pool.lock:
                    self.has_thread = not self.mailbox.empty()
                    if not self.has_thread:
                        break
            message = self.mailbox.get()
        pool.update()  # for a caller who took this thread to be reading the inbox

    def enter(self) -> None:
        if not self.has_entered:
            self.has_entered = True
            enter_call_scope(self.pool, self.group, self.stop, self)

    def next_value(self) -> Any:
        try:
            self.enter()
            self.stop.check()
            value = opened("stream", next(self.values, _EXHAUSTED))
        except BaseException:
            self.close()
            raise
        if value is _EXHAUSTED:
            self.close()
        return value

    def close(self) -> None:
        try:
            self.values.close()
        finally:
            self.is_closed, self.group.open = True, False
            self.context = Context()  # the old one refers back to this
            self.pool.open_streams.pop(self, None)

    def shut_down(self) -> None:
        self.mailbox.put(False)

    def current(self) -> Call | None:
        return self.step and self.step.current()

    def is_pending_on(self, runtime: Any) -> bool:
        return self.step is not None and self.step.is_pending_on(runtime)

    def holds_up_close(self) -> bool:
        return self.step is not None and self.step.holds_up_close()

    def before_op(self) -> None:
        if self.step is None:
            raise_if_stopped()
        else:
            self.step.before_op()

    def begin_wait(self) -> None:
        if self.step is not None:
            self.step.begin_wait()

    def end_wait(self) -> None:
        if self.step is not None:
            self.step.end_wait()


class _Step(Call):
    record_kind = "step"

    def __init__(self, producer: _Producer, function: Callable[[], Any]) -> None:
        # A first step, which may read a whole prompt, is unlike the later ones.
        name, code, size = producer.signature
        signature = name, code, size if producer.has_entered else -size
        super().__init__(producer.pool, function, signature, producer.context, producer.group, producer.stop)
        self._producer = producer

    def _send_reader(self) -> None:
        producer = self._producer
        if producer.has_thread and not producer.is_closed:
            producer.mailbox.put(True)  # which saves waking a second thread
        else:
            super()._send_reader()

    def _may_have_nodes(self) -> bool:
        return True

    def hand_to_own_thread(self) -> bool:
        producer = self._producer
        had_thread, producer.has_thread = producer.has_thread, True
        if had_thread:
            producer.mailbox.put(self)
        return had_thread

    def end(self, now: float) -> None:
        producer, has_run = self._producer, bool(self._thread)
        super().end(now)
        if self.began_at and not has_run:  # no thread could be started, so there is no generator to close either
            producer.has_thread = False
            while not producer.mailbox.empty():
                if isinstance(closing := producer.mailbox.get(), _Closing):
                    closing.end_unneeded()

    def run(self) -> Runnable | None:
        threads_mode = swap_float_mode(self._float_mode)  # once, since the generator may set its own
        self._producer.serve(self)
        swap_float_mode(threads_mode)
        return None

    def run_here(self) -> None:
        self._producer.step = self
        super().run()
        self._producer.step = None

    def _run_inside(self, function: Callable[[], Any]) -> Any:
        return function()


class _Closing(_Step):
    """It waits for no slot, and nothing cancels it, since the generator may hold a lock that running calls need."""

    def __init__(self, producer: _Producer) -> None:
        super().__init__(producer, producer.close)
        self.is_exempt = True

    def submit(self, scope: Scope) -> None:
        self.pool.budget.calls[self] = None
        self.pool.inbox.append(self.enter_line)  # with no call in between, at which Ctrl-C could strike
        self.pool.post(self.enter_line)

    def enter_line(self) -> None:
        if self.began_at or self._has_ended:
            return
        if self._producer.has_thread:
            self.pool.slots.add(self, self.made_at)
        else:
            self.end_unneeded()

    def end_unneeded(self) -> None:
        self.pool.open_streams.pop(self._producer, None)
        self._outcome.append((None, None))
        self.end(perf_counter())

    def _withdraw(self) -> None:
        self.pool.after_unlock.append(self.stop.set)
        self.enter_line()

    def run_unasked(self) -> None:
        self.run_here()
        self._drop_outcome()


class Stream(Generic[T]):
    """What ``stream`` gives: an async iterator, and an async context manager that closes the generator."""

    _is_over = True  # for the finaliser of one whose making was interrupted

    def __init__(self, producer: _Producer) -> None:
        self._producer = producer
        self._is_stepping = self._is_over = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if self._is_stepping:
            raise RuntimeError("another task is already waiting for this stream's next value")
        if self._is_over:
            raise StopAsyncIteration
        try:
            self._is_stepping = True
            value: T = await await_on(self._next())
        except BaseException:
            self._close_unawaited()
            raise
        finally:
            self._is_stepping = False
        if value is _EXHAUSTED:
            self._is_over = True
            raise StopAsyncIteration
        return value

    def _next(self) -> Steps[Any]:
        producer, scope = self._producer, current_scope()
        if scope.stop is not None:
            scope.stop.check()
        if not producer.has_entered:
            streams = producer.pool.open_streams
            if len(streams) >= MOST_OPEN_STREAMS:
                raise OverloadError(f"the stream was not opened: {MOST_OPEN_STREAMS:,} are open, each with a thread")
            streams[producer] = None
        elif producer.has_own_account:
            producer.group.account = Account(None)  # or an old stream would always go before newer calls
        return (yield from _Step(producer, producer.next_value).outcome(scope))

    async def aclose(self) -> None:
        """Close the generator on its own thread, and wait for that. Raises what its ``finally`` blocks raise."""
        if self._is_stepping:
            raise RuntimeError("another task is waiting for this stream's next value: cancel that task instead")
        if not self._is_over and self._is_open():
            await await_on(_Closing(self._producer).outcome(current_scope()))
        self._is_over = True

    def _is_open(self) -> bool:
        pool = self._producer.pool
        return self._producer in pool.open_streams and not pool.runtime.forked

    def _close_unawaited(self) -> None:
        if not self._is_over and self._is_open():
            closing = _Closing(self._producer)
            closing.disown()
            closing.submit(current_scope())
        self._is_over = True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        group = self._producer.group
        if error_type is None:
            await self.aclose()
        elif issubclass(error_type, Exception) and not self._is_stepping:
            try:
                await self.aclose()
            finally:
                leave_group(group, True)
        else:  # a cancellation, which must not wait
            self._close_unawaited()
            leave_group(group, True)

    def __del__(self) -> None:
        self._close_unawaited()
