"""The thread that keeps the scheduler up to date while every worker is inside a kernel.

While all the host's workers are inside long built-in kernels, it also runs the short ones. Otherwise each node of a
small request would wait for a long kernel of every other caller.
"""

from __future__ import annotations

import threading
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

from .._scheduler.node import Node
from .._scheduler.signal import Event, wake_all
from .kernel_call import run_node

if TYPE_CHECKING:
    from .runtime import Runtime

# While callers wait for room, look this often: a dying value cannot ring, and an admitted caller may be gone.
_TICK_SECONDS = 0.05
# In elementwise additions: a few tenths of a millisecond, for which the coordinator's other duties can wait.
SHORT_COST = 2**19


class Coordinator:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._turn: tuple[Event | None, float] = (None, 0.0)  # the admitted caller, and since when

    def ring(self) -> None:
        if self._bell.empty():
            self._bell.put(None)

    def serve(self) -> None:
        threading.current_thread().name = "asyncexec coordinator"
        runtime = self._runtime
        budget = runtime.scheduler.budget
        while not runtime.stopped:
            try:
                self._bell.get(timeout=_TICK_SECONDS if budget.wanting_room or budget.line else None)
            except Empty:
                pass
            with runtime.lock:
                if budget.admitted is not self._turn[0]:
                    self._turn = (budget.admitted, monotonic())
                elif budget.admitted is not None and monotonic() - self._turn[1] > _TICK_SECONDS:
                    budget.end_turn(budget.admitted)
                runtime.scheduler.absorb()
                woken = runtime.stir()
            wake_all(woken)
            self._run_short_node()

    def short_node(self) -> Node | None:
        """A short node that no worker can take soon. Needs the runtime's lock."""
        pool, budget = self._runtime.host.pool, self._runtime.scheduler.budget
        if pool.in_long_kernels < pool.capacity or budget.bytes >= budget.max_bytes:
            return None
        return pool.queue.find(lambda node: node.plan.is_short and node.stages is None)

    def _run_short_node(self) -> None:
        runtime = self._runtime
        pool = runtime.host.pool
        if pool.in_long_kernels < pool.capacity:
            return
        with runtime.lock:
            if (node := self.short_node()) is None:
                return
            pool.queue.take(node)
            runtime.scheduler.start(node)
        start = perf_counter()
        outcomes = [run_node(node)]
        end = perf_counter()
        with runtime.lock:
            pool.busy_seconds += end - start
            runtime.finish((node,), outcomes, f"{pool.name} coordinator", start, end)
            runtime.scheduler.absorb()
            woken = runtime.stir()  # which rings again if there is another
        wake_all(woken)
