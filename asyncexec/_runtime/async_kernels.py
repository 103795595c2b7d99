"""The event loop that runs ``async def`` kernels, on a thread that starts with the first of them."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from contextvars import Context
from time import perf_counter

from .._scheduler.node import Node
from .._scheduler.signal import wake_all
from .kernel_call import Outcome, failure_of, run_async_node
from .pool import PoolOwner, WorkerPool


class AsyncKernels:
    """The runtime's lock guards ``is_starting`` and the choice of loop."""

    def __init__(self, runtime: PoolOwner, pool: WorkerPool) -> None:
        self._runtime, self._pool = runtime, pool
        self.is_starting = False
        self._stopping: asyncio.Future[None] | None = None  # of the running loop
        self._tasks: set[asyncio.Task[Outcome]] = set()  # a loop holds its tasks only weakly

    def start_ready(self) -> None:
        """Needs the runtime's lock."""
        scheduler = self._runtime.scheduler
        if self._stopping is not None:
            while (node := scheduler.start_next(self._pool.queue)) is not None:
                self._stopping.get_loop().call_soon_threadsafe(self._spawn, node, context=Context())
        elif not self.is_starting:
            self.is_starting = True
            scheduler.woken.append({self._start_thread: True})  # called once the lock is released

    def stop(self) -> None:
        """Needs the runtime's lock."""
        stopping, self._stopping = self._stopping, None
        if stopping is not None:
            stopping.get_loop().call_soon_threadsafe(stopping.set_result, None, context=Context())

    def _start_thread(self) -> None:
        try:
            self._runtime.service.start_thread(self._serve, "asyncexec async kernels")
        except RuntimeError as error:
            self._fail_ready(error)

    def _fail_ready(self, error: Exception) -> None:
        runtime = self._runtime
        with runtime.lock:
            self.is_starting = False
            while (node := runtime.scheduler.start_next(self._pool.queue)) is not None:
                refusal = RuntimeError(f"cannot start the event loop for async kernels: {error}")
                runtime.scheduler.abort(node, failure_of(node, node.plan, refusal))
            woken = runtime.wake_workers()
        wake_all(woken)

    def _serve(self) -> None:
        runtime, runner = self._runtime, asyncio.Runner()
        try:
            loop = runner.get_loop()
        except OSError as error:
            self._fail_ready(error)
            return
        with contextlib.closing(runner):
            stopping = loop.create_future()
            with runtime.lock:
                self.is_starting = False
                if runtime.stopped:
                    return
                self._stopping = stopping
                woken = runtime.wake_workers()
            wake_all(woken)
            # A task, which anyio takes for the root, and ties its own threads to.
            root = loop.create_task(asyncio.wait([stopping]))
            while not stopping.done():
                if root.done():
                    root = loop.create_task(asyncio.wait([stopping]))
                # A kernel's task ends the loop's run if it exits, stops the loop, or cancels all tasks. Whoever awaits
                # that task gets its error in the next run.
                with contextlib.suppress(SystemExit, KeyboardInterrupt, RuntimeError, asyncio.CancelledError):
                    loop.run_until_complete(root)

    def _spawn(self, node: Node) -> None:
        task = asyncio.create_task(run_async_node(node), context=node.context)
        self._tasks.add(task)
        task.add_done_callback(functools.partial(self._finish, node, perf_counter()))

    def _finish(self, node: Node, start: float, task: asyncio.Task[Outcome]) -> None:
        runtime = self._runtime
        self._tasks.remove(task)
        try:
            outcomes = [failure_of(node, node.plan, asyncio.CancelledError()) if task.cancelled() else task.result()]
            with runtime.lock:
                runtime.finish((node,), outcomes, self._pool.name, start, perf_counter())
                runtime.scheduler.absorb()
                woken = runtime.wake_workers()
            wake_all(woken)
        except Exception as error:
            runtime.break_down(error)
