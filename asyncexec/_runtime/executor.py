"""The public face of a runtime, the process's default, and what happens at fork and exit."""

from __future__ import annotations

import atexit
import contextlib
import operator
import os
import threading
from collections.abc import Iterable, Iterator
from contextvars import Token
from types import TracebackType
from typing import Any, Literal, Self

from .._base.device_spec import Device
from .._base.locks import interrupt_safe_lock
from .._devices.cpu import Cpu
from .._devices.discovery import default_backends
from .._devices.interface import Backend
from .._placement.policy import DevicePolicy, as_policy
from .._placement.scope import Scope, changed_scope, current_scope, enter_scope, leave_scope
from .._scheduler.cancellation import abandon_pure, cancel_unstarted
from .records import runtime_watchers
from .runtime import Runtime, Settings
from .stats import Stats, read_stats
from .suspend import Steps, await_on, block_on
from .waits import refuse_in_kernel

_EXECUTION_MODES = ("auto", "queued", "blocking")

# Runtimes whose threads may be running. A dict is a set that other threads can copy while it changes.
live_runtimes: dict[Runtime, None] = {}


class Executor:
    """Runs ops on its devices. As a context manager it is the current executor, and closes on exit."""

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
        )
        self._tokens: list[Token[Scope]] = []
        self._runtime = runtime = Runtime(self, [backend._open() for backend in _host_first(devices)], settings)
        for watch in runtime_watchers:
            watch(runtime)
        runtime.service.start()
        live_runtimes[runtime] = None
        runtime.service.finished.subscribe(lambda: live_runtimes.pop(runtime, None))

    @property
    def devices(self) -> tuple[Device, ...]:
        """The devices, the host first."""
        return self._runtime.devices

    def stats(self) -> Stats:
        """A frozen snapshot of the counters."""
        runtime = self._runtime
        return runtime.call(lambda: read_stats(runtime)) if runtime.may_wait() else read_stats(runtime)

    @contextlib.contextmanager
    def activate(self) -> Iterator[Self]:
        """Make this the current executor, without closing it afterwards."""
        with changed_scope(runtime=self._runtime):
            yield self

    def close(self, cancel: bool = False) -> None:
        """Finish the pending work, or with ``cancel`` only what has started, and end the threads."""
        block_on(self._closing(cancel), None, "the executor is still closing", "Use aclose(), or async with.")

    async def aclose(self, cancel: bool = False) -> None:
        """Like ``close``, without blocking the event loop."""
        await await_on(self._closing(cancel))

    def _closing(self, cancel: bool) -> Steps[None]:
        runtime = self._runtime
        if runtime.forked:
            return
        kernel = current_scope().kernel
        if kernel is not None and kernel.queue in [pool.queue for pool in (*runtime.pools, runtime.async_pool)]:
            refuse_in_kernel("close")
        runtime.begin_close(cancel_unstarted if cancel else None)
        if threading.current_thread() in runtime.service.own_threads() or not runtime.may_wait():
            return  # a finaliser or a future's callback, which would wait for its own thread
        try:
            if runtime.service.finished.waiters is not None:
                yield runtime.service.finished
        except BaseException:
            runtime.begin_close(cancel_unstarted)  # whoever gives up on closing does not want the rest
            raise
        runtime.service.thread.join()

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
            self._runtime.begin_close(cancel_unstarted)
            return
        # In a cancelled scope an unshielded wait would end at once, and leave threads behind.
        with anyio.CancelScope(shield=error_type is not None):
            await self.aclose(cancel=error_type is not None)

    def __repr__(self) -> str:
        devices = ", ".join(home.pool.name for home in self._runtime.homes)
        return f"<Executor on {devices}{', closed' if self._runtime.closed else ''}>"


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
    runtime: Runtime | None = None
    lock = interrupt_safe_lock()


def default_runtime() -> Runtime:
    runtime = _Default.runtime
    if runtime is None or runtime.closed:
        with _Default.lock:
            runtime = _Default.runtime
            if runtime is None or runtime.closed:
                runtime = _Default.runtime = Executor()._runtime
    return runtime


def current_runtime(scope: Scope) -> Runtime:
    runtime = scope.runtime
    return default_runtime() if runtime is None or runtime.forked else runtime


def current_executor() -> Executor:
    """The innermost active executor, else the process's default, which starts on first use."""
    executor: Executor = current_runtime(current_scope()).executor
    return executor


def set_default_executor(executor: Executor | None) -> None:
    """Replace the process's default executor. The old one stays open. With None, a new one starts on first use."""
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(f"the default executor must be an Executor, not {executor!r}")
    with _Default.lock:
        _Default.runtime = None if executor is None else executor._runtime


def current_policy() -> DevicePolicy:
    """The device policy in force: the innermost ``device_policy``, else the current executor's."""
    scope = current_scope()
    return current_runtime(scope).settings.policy if scope.policy is None else scope.policy


@atexit.register
def _close_at_exit() -> None:
    # Oldest first and one at a time: an impure kernel that is finishing may still use another executor.
    while live_runtimes:
        runtime = next(iter(live_runtimes.copy()), None)
        if runtime is not None:
            runtime.begin_close(abandon_pure)
            runtime.service.thread.join()
            live_runtimes.pop(runtime, None)


def _forget_in_child() -> None:
    for runtime in live_runtimes:
        runtime.closed = runtime.stopped = runtime.forked = True
        runtime.runs_inline = False
    live_runtimes.clear()
    _Default.runtime = None
    _Default.lock = interrupt_safe_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
