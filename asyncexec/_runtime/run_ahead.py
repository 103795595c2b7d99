"""Keeping code that can be cancelled close to its workers.

What such code has enqueued when it is cancelled is set aside, and the next one to need a shared array must wait for all
the writes among it. So a thread that is a *window* ahead waits, before its next op, until half of that has ended. Each
node takes a share of the window, by its cost. Nodes that a cancellation simply ends take none.
"""

from __future__ import annotations

import math
import threading
from collections import deque

from .._placement.scope import Scope
from .._scheduler.node import RUNNING, Node
from .collector import is_collecting
from .plan import Plan
from .runtime import Runtime
from .suspend import Steps, block_on, has_event_loop

# The window holds this many elementwise additions, which take about a tenth of a second,
_MOST_COST = 2**27
_MOST_NODES = 512
# but always enough large ops to keep the workers busy, and to fill a fused run.
_LEAST_NODES_PER_WORKER = 4
_LEAST_FUSABLE_NODES = 64
_NODES_OF_UNKNOWN_COST = 32
# A user's kernel may wait for something that the thread has yet to do. So after this long the window grows.
_PATIENCE_SECONDS = 1.0
_GROWTH = 8


class Window:
    """One thread's nodes that may still be pending, oldest first, with their shares."""

    def __init__(self) -> None:
        self.entries: deque[tuple[Node, float]] = deque()
        self.used = 0.0
        self.size = 1.0
        self.stop_id = 0  # of the code that made them, since the thread goes on to other calls

    def forget_ended(self) -> None:
        entries = self.entries
        while entries and _node_of(entries[0]).state > RUNNING:
            self.used -= entries.popleft()[1]
        if not entries:
            self.used, self.size = 0.0, 1.0

    def halfway(self) -> Node:
        """The pending node after whose end half of the window should be free."""
        found, used = _node_of(self.entries[0]), self.used
        for node, share in self.entries.copy():
            if used <= self.size / 2:
                break
            used -= share
            if node.state <= RUNNING:
                found = node
        return found


def _node_of(entry: tuple[Node, float]) -> Node:
    return entry[0]


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.window = Window()


_this_thread = _ThisThread()


def _can_wait(scope: Scope) -> bool:
    return scope.kernel is None and not scope.no_blocking and not has_event_loop()


def note_enqueued(node: Node, plan: Plan, scope: Scope) -> None:
    """For a node of code that can be stopped."""
    if node.stages is None and (plan.pure or not plan.runs_users_code) and _can_wait(scope):
        window, share = _this_thread.window, _share_of(plan)
        if window.stop_id != id(scope.stop):
            window.stop_id = id(scope.stop)
            window.entries.clear()
        window.forget_ended()
        window.entries.append((node, share))
        window.used += share


def _share_of(plan: Plan) -> float:
    least_nodes = _LEAST_NODES_PER_WORKER * max(1, plan.pool.capacity)
    if plan.runs_users_code and not plan.pool.capacity:  # an async kernel, which holds no worker
        least_nodes = _MOST_NODES
    elif plan.claim is not None:
        least_nodes = max(least_nodes, _LEAST_FUSABLE_NODES)
    elif plan.cost == math.inf:
        least_nodes = max(least_nodes, _NODES_OF_UNKNOWN_COST)
    return max(1 / _MOST_NODES, min(plan.cost / _MOST_COST, 1 / least_nodes))


def wait_if_far_ahead(runtime: Runtime, scope: Scope) -> None:
    """Call before an op of code that can be stopped, so that the op either happens or raises."""
    window = _this_thread.window
    if window.used < window.size or window.stop_id != id(scope.stop):
        return
    window.forget_ended()
    if window.used < window.size or not _can_wait(scope) or is_collecting() or not runtime.may_wait():
        return
    while window.used > window.size / 2:
        used, node = window.used, window.halfway()
        runtime = runtime if (plan := node.plan) is None else plan.home.runtime
        if runtime.stopped:  # by a fork or an internal error, so the node will never end
            window.entries.clear()
            window.forget_ended()
            return
        try:
            block_on(_ended(node), _PATIENCE_SECONDS)
        except TimeoutError:
            if scope.stop is not None:
                scope.stop.check()  # it may be a request's
            window.forget_ended()
            if window.used == used and runtime.scheduler.opaque_nodes:
                window.size *= _GROWTH
        window.forget_ended()


def _ended(node: Node) -> Steps[None]:
    if outputs := node.outputs:
        yield outputs[0]
