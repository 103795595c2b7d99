"""The public face of a runtime, and the process's default."""

from __future__ import annotations

import math
import operator
import os
import threading
from collections.abc import Iterable
from contextvars import Token
from types import TracebackType
from typing import Any, Literal, Self

from .._base.device_spec import Device
from .._base.locks import interrupt_safe_lock
from .._devices.cpu import Cpu
from .._devices.discovery import default_backends
from .._devices.interface import Backend
from .._fusion.machine_code import why_unavailable
from .._placement.managers import ScopeManager
from .._placement.policy import DevicePolicy, as_policy
from .._placement.scope import Scope, current_scope, enter_scope, leave_scope
from .._scheduler.cancellation import cancel_unstarted
from .._scheduler.signal import Event
from . import lifetimes
from .call_lock import CALL_LOCK
from .collector import is_collecting
from .records import runtime_watchers
from .runtime import Runtime, Settings
from .runtime import live_runtimes as live_runtimes
from .stats import Stats, read_stats
from .suspend import Steps, await_on, block_on
from .timers import checked_seconds
from .waits import refuse_in_call, refuse_in_kernel

_EXECUTION_MODES = ("auto", "queued", "blocking")
# How long cancelled work has to stop, once the timeout of ``close`` has passed.
_GRACE_SECONDS = 0.5


class Executor:
    """Runs ops on its devices, and calls of ``to_thread`` on threads of its own.

    Most programs need none of their own, since a default executor starts on first use. Make one to choose devices or
    limits, or to decide when its threads end. As a context manager, with ``with`` or ``async with``, it is the
    current executor inside the block, and closes on exit: a normal exit finishes the pending work, and an exit by an
    exception cancels what has not started. In a service, pass it to ``set_default_executor`` too, since handlers seldom
    inherit the context of the code that ran at start-up.

    Args:
        devices: Backends from ``asyncexec.devices``. The first ``Cpu`` among them is the host, and one is added if
            there is none. By default they are the host and the GPUs that CuPy finds.
        policy: What happens when an op needs an input that is on another device. See ``DevicePolicy``.
        soft_placement: Whether an op that cannot run on the requested device may run on another, where it would
            otherwise raise ``PlacementError``.
        execution: With ``"auto"`` a cheap op on ready inputs runs on its caller, and others go to the workers. With
            ``"queued"`` every op goes to the workers. With ``"blocking"`` each call waits for its op, for debugging.
        fuse: Whether neighbouring elementwise ops may run as one pass over memory. The bits are the same either way.
        max_pending_nodes: How many ops may be unfinished before a call that enqueues one blocks. Requests are admitted
            while fewer than half as many are.
        max_pending_bytes: The same limit for the bytes that only unfinished ops keep alive.
        jit: Whether hot code is compiled with LLVM. By default it is if the extra ``jit`` is installed.

    Raises:
        TypeError: A device is not a backend, or a limit is not an integer.
        ValueError: ``execution`` or ``policy`` is unknown, or a limit is less than 1.
        ImportError: ``jit`` is true, and llvmlite is missing or too old.

    Examples:
        >>> import numpy as np, asyncexec as ae
        >>> with ae.Executor([ae.devices.Cpu(workers=2)]) as executor:
        ...     total = ae.asarray(np.arange(4.0)).sum()
        >>> float(total), executor.stats().pending_nodes
        (6.0, 0)
    """

    def __init__(
        self,
        devices: Iterable[Backend] | None = None,
        *,
        policy: DevicePolicy | str = "silent",
        soft_placement: bool = False,
        execution: Literal["auto", "queued", "blocking"] = "auto",
        fuse: bool = True,
        max_pending_nodes: int = 100_000,
        max_pending_bytes: int = 2**30,
        jit: bool | None = None,
    ) -> None:
        if execution not in _EXECUTION_MODES:
            raise ValueError(f"execution must be one of {_EXECUTION_MODES}, not {execution!r}")
        settings = Settings(
            as_policy(policy),
            bool(soft_placement),
            execution,
            bool(fuse),
            _limit("max_pending_nodes", max_pending_nodes),
            _limit("max_pending_bytes", max_pending_bytes),
            _uses_jit(jit),
        )
        self._tokens: list[Token[Scope]] = []
        self._runtime = _start_runtime(self, _host_first(devices), settings)

    def _own_runtime(self) -> Runtime:
        if self._runtime.forked:
            self._runtime = successor_of(self._runtime)
        return self._runtime

    @property
    def devices(self) -> tuple[Device, ...]:
        """The devices, the host first."""
        return self._own_runtime().devices

    def stats(self) -> Stats:
        """Take a frozen snapshot of the executor's counters and gauges, for logs and metrics.

        It is safe on an event loop, since it never waits for a kernel, and it still works after ``close``.

        Returns:
            An object with the counters ``submitted``, ``completed``, ``failed``, ``cancelled``, ``dropped``,
            ``copies``, ``copied_bytes`` and ``rejected_requests``; the gauges ``pending_nodes``, ``pending_bytes``,
            ``set_aside``, ``waiting_requests``, ``waiting_calls`` and ``running_calls``; and ``devices``, which maps
            each device's name to its ``queued`` nodes and its ``busy_seconds``.

        Examples:
            >>> import asyncexec as ae
            >>> with ae.Executor() as executor:
            ...     executor.stats().waiting_requests
            0
        """
        runtime = self._own_runtime()
        return runtime.call(lambda: read_stats(runtime)) if runtime.may_wait() else read_stats(runtime)

    def activate(self) -> ScopeManager[Self]:
        """Give a context manager that makes this the current executor, and leaves it open afterwards.

        Like every scope, it also decorates a function, an ``async def`` or a generator.
        """
        return ScopeManager({"runtime": self._runtime}.copy, self)

    def close(self, cancel: bool = False, timeout: float | None = None) -> None:
        """Finish the pending work, and end the executor's threads. Closing again does no harm.

        New ops and calls raise ``ExecutorClosedError`` from now on, except those that pending work makes. Finished
        handles on the host still resolve.

        Args:
            cancel: Whether to cancel the calls of ``to_thread``, and the ops that have not started, at once.
            timeout: The seconds after which to cancel what is left. That then has half a second more to stop.

        Raises:
            TimeoutError: A call or a kernel has still not returned. Its thread is left to end by itself, and does not
                keep the process from exiting.
            RuntimeError: It is called inside one of this executor's kernels or calls, for which it would wait.
        """
        block_on(self._closing(cancel, timeout), None, "the executor is still closing", "Use aclose(), or async with.")

    async def aclose(self, cancel: bool = False, timeout: float | None = None) -> None:
        """Do as ``close`` does, without blocking the event loop. Cancelling this cancels the work that is left.

        Args:
            cancel: Whether to cancel the calls of ``to_thread``, and the ops that have not started, at once.
            timeout: The seconds after which to cancel what is left.

        Raises:
            TimeoutError: A call or a kernel has still not returned half a second after the timeout.
        """
        await await_on(self._closing(cancel, timeout))

    def _closing(self, cancel: bool, timeout: float | None) -> Steps[None]:
        seconds = math.inf if timeout is None else checked_seconds("timeout", timeout)
        runtime = self._runtime
        while runtime.successor is not None:
            runtime = runtime.successor
        if runtime.forked:
            return
        kernel = current_scope().kernel
        if not is_collecting():
            refuse_in_call("close", runtime)
            if kernel is not None and kernel.queue in runtime.queues():
                refuse_in_kernel("close")
        runtime.begin_close(cancel_unstarted if cancel else None)
        if threading.current_thread() in runtime.service.own_threads() or not runtime.may_wait():
            return  # a finaliser or a future's callback, which would wait for its own thread
        finished = runtime.service.finished
        try:
            yield from _fired_within(finished, seconds)
        except BaseException:
            runtime.begin_close(cancel_unstarted)  # whoever gives up on closing does not want the rest
            raise
        if finished.waiters is not None:
            runtime.begin_close(cancel_unstarted)
            yield from _fired_within(finished, _GRACE_SECONDS)
        if finished.waiters is not None:
            live_runtimes.pop(runtime, None)  # or the interpreter would wait for it at exit
            raise TimeoutError(
                f"the executor did not close in {seconds:g} s: a call of to_thread() or a kernel was cancelled, "
                "but has not returned. A long loop with no handles in it should call ae.check_cancelled()."
            )
        runtime.service.join()

    def __enter__(self) -> Self:
        self._tokens.append(enter_scope(runtime=self._runtime))
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        leave_scope(self._tokens.pop())
        self.close(cancel=error_type is not None)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        import anyio

        leave_scope(self._tokens.pop())
        if error_type is GeneratorExit:  # an abandoned coroutine may not await
            self._own_runtime().begin_close(cancel_unstarted)
            return
        # In a cancelled scope an unshielded wait would end at once, and leave threads behind.
        with anyio.CancelScope(shield=error_type is not None):
            await self.aclose(cancel=error_type is not None)

    def __repr__(self) -> str:
        devices = ", ".join(home.pool.name for home in self._runtime.homes)
        return f"<Executor on {devices}{', closed' if self._runtime.closed and not self._runtime.forked else ''}>"


def _fired_within(event: Event, seconds: float) -> Steps[None]:
    if event.waiters is None:
        return
    if seconds == math.inf:
        yield event
        return
    either = Event()
    # Not one of the runtime's own timers, which end before its last threads do.
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), either.set)
    timer.name, timer.daemon = "asyncexec close", True
    timer.start()
    try:
        event.subscribe(either.set)
        yield either
    finally:
        event.unsubscribe(either.set)
        timer.cancel()
        timer.join()


def _start_runtime(executor: Executor, backends: list[Backend], settings: Settings) -> Runtime:
    runtime = Runtime(executor, backends, settings)
    for watch in runtime_watchers:
        watch(runtime)
    lifetimes.register(runtime)
    runtime.start_threads()
    runtime.mark_live()
    return runtime


def _executor_of(runtime: Runtime) -> Executor:
    """The runtime's executor, or a new one if that was dropped while a scope or a handle kept the runtime."""
    with _Default.lock:
        executor: Executor | None = runtime.coordinator.executor()
        if executor is None:
            executor = Executor.__new__(Executor)
            executor._tokens, executor._runtime = [], runtime
            runtime.coordinator.watch(executor)
        return executor


def successor_of(runtime: Runtime) -> Runtime:
    """In a forked child: a runtime with the settings of the parent's, and those of its devices that survive a fork."""
    while runtime.forked:
        if runtime.successor is None:
            executor = _executor_of(runtime)
            backends = [backend for backend in runtime.backends if backend._survives_fork]
            # Started outside every lock. If two threads get here, the loser's is closed.
            started = _start_runtime(executor, backends, runtime.settings)
            with CALL_LOCK:
                runtime.successor = runtime.successor or started
            if runtime.successor is not started:
                started.begin_close(None)
        runtime = runtime.successor
    return runtime


def _uses_jit(jit: bool | None) -> bool:
    if jit is not None and not jit:
        return False
    reason = why_unavailable()
    if jit and reason:
        raise ImportError(f"jit=True cannot be met, since {reason}: pip install 'asyncexec[jit]'", name="llvmlite")
    return reason is None


def _limit(name: str, value: Any) -> int:
    try:
        limit = operator.index(int(value) if isinstance(value, float) and value.is_integer() else value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if limit < 1:
        raise ValueError(f"{name} must be at least 1, not {value!r}")
    return limit


def _host_first(devices: Iterable[Backend] | None) -> list[Backend]:
    if devices is None:
        return default_backends()
    backends = [devices] if isinstance(devices, Backend | str) else list(devices)
    for backend in backends:
        if not isinstance(backend, Backend):
            raise TypeError(f"devices takes backends from asyncexec.devices, such as [Cpu()], not {backend!r}")
    host = next((position for position, backend in enumerate(backends) if isinstance(backend, Cpu)), None)
    return [Cpu() if host is None else backends.pop(host), *backends]


class _Default:
    executor: Executor | None = None
    lock = interrupt_safe_lock()


def default_runtime() -> Runtime:
    executor = _Default.executor
    if executor is None or executor._runtime.closed:
        with _Default.lock:
            executor = _Default.executor
            if executor is None or executor._own_runtime().closed:
                executor = _Default.executor = Executor()
    return executor._runtime


def current_runtime(scope: Scope) -> Runtime:
    runtime = scope.runtime
    if runtime is None:
        return default_runtime()
    return successor_of(runtime) if runtime.forked else runtime


def current_executor() -> Executor:
    """Give the innermost active executor, or else the process's default, which starts on first use.

    An op runs on the executor of its variables, and of its handles that are pending or off the host. Two such executors
    are a ``ValueError``. Finished handles on the host work anywhere, even after their executor has closed. An op on
    those alone runs on the innermost active executor, else on its first input's if that is open, else on the default.
    """
    return _executor_of(current_runtime(current_scope()))


def set_default_executor(executor: Executor | None) -> None:
    """Replace the process's default executor, which serves every thread and task that has no active one.

    The old default stays open. If the default is closed, a new one starts on next use.

    Args:
        executor: The new default, or None to have one start on next use.

    Raises:
        TypeError: ``executor`` is neither an ``Executor`` nor None.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(f"the default executor must be an Executor, not {executor!r}")
    with _Default.lock:
        _Default.executor = executor


def current_policy() -> DevicePolicy:
    """The device policy in force: the innermost ``device_policy``, else the current executor's."""
    scope = current_scope()
    return current_runtime(scope).settings.policy if scope.policy is None else scope.policy


def _forget_in_child() -> None:
    _Default.lock = interrupt_safe_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
