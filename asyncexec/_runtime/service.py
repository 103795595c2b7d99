"""The thread that owns a runtime's other threads, and runs its ``async def`` kernels."""

from __future__ import annotations

import asyncio
import contextvars
import math
import threading
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

from .._base.locks import IMPORTING
from .._scheduler.node import Node
from .._scheduler.signal import Event, Waiters, wake_all
from .kernel_call import run_async_node
from .plan import DeviceState
from .pool import WorkerPool

if TYPE_CHECKING:
    from anyio.abc import TaskGroup

    from .runtime import Runtime


class Service:
    """One anyio task group, with a worker task for each device. A local node never passes through it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._started = threading.Event()
        self._start_error: BaseException | None = None
        self._threads: set[threading.Thread] = set()
        self._groups: dict[WorkerPool, TaskGroup] = {}
        self.finished = Event()
        # A daemon, since other threads are joined before atexit could close the runtime. An empty context, since
        # free-threaded builds pass on the starter's.
        self.thread = threading.Thread(
            target=contextvars.Context().run, args=(self._run,), name="asyncexec service", daemon=True
        )

    def start(self) -> None:
        with IMPORTING:  # the thread imports anyio
            self.thread.start()
            self._started.wait()
        if self._start_error is not None:
            raise self._start_error

    def own_threads(self) -> list[threading.Thread]:
        return [self.thread, *self._threads.copy()]

    def stop(self) -> None:
        self._request(None)

    def call_soon(self, callback: Callable[[], object]) -> bool:
        """Run ``callback`` on the service's loop. False if that has ended."""
        try:
            self._loop.call_soon_threadsafe(callback, context=contextvars.Context())
        except RuntimeError:
            return False
        return True

    def add_thread(self, pool: WorkerPool) -> None:
        self._request(lambda: self._groups[pool].start_soon(self._in_thread, pool.serve))

    def start_kernel(self, node: Node) -> None:
        self._request(lambda: self._tasks.start_soon(self._run_kernel, node))

    def _request(self, spawn: Callable[[], object] | None) -> None:
        # anyio starts tasks only from a task, so the root task does it.
        self.call_soon(lambda: self._requests.put_nowait(spawn))

    def _run(self) -> None:
        try:
            import anyio.to_thread

            anyio.run(self._serve)
        except BaseException as error:
            if self._started.is_set():
                raise
            self._start_error = error
        finally:
            self._started.set()
            for thread in self._threads:
                thread.join()
            woken: list[Waiters] = []
            self.finished.fire(woken)
            wake_all(woken)

    async def _serve(self) -> None:
        import anyio

        self._loop = asyncio.get_running_loop()
        self._requests: asyncio.Queue[Callable[[], object] | None] = asyncio.Queue()
        self._stopping = anyio.Event()
        self._limiter = anyio.CapacityLimiter(math.inf)  # anyio's own admits only 40 threads
        async with anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._in_thread, self._runtime.coordinator.serve)
            for home in self._runtime.homes:
                self._tasks.start_soon(self._serve_device, home)
            await anyio.lowlevel.checkpoint()
            self._started.set()
            while spawn := await self._requests.get():
                spawn()
            self._stopping.set()

    async def _serve_device(self, home: DeviceState) -> None:
        import anyio

        async with anyio.create_task_group() as threads:
            for pool in filter(None, (home.pool, home.copy_pool)):
                self._groups[pool] = threads
                for _ in range(pool.capacity):
                    threads.start_soon(self._in_thread, pool.serve)
            await self._stopping.wait()
        home.driver.close()

    async def _in_thread(self, serve: Callable[[], None]) -> None:
        import anyio.to_thread

        def run() -> None:
            self._threads.add(threading.current_thread())
            serve()

        try:
            await anyio.to_thread.run_sync(run, limiter=self._limiter)
        except Exception as error:
            self._runtime.break_down(error)

    async def _run_kernel(self, node: Node) -> None:
        runtime = self._runtime
        start = perf_counter()
        outcomes = [await self._loop.create_task(run_async_node(node), context=node.context)]
        with runtime.lock:
            runtime.finish((node,), outcomes, runtime.async_pool.name, start, perf_counter())
            runtime.scheduler.absorb()
            woken = runtime.stir()
        wake_all(woken)
