"""Handing a node to the scheduler, from a user's thread."""

from __future__ import annotations

import sys
import threading
import weakref
from asyncio import _get_running_loop, current_task
from collections.abc import Hashable
from contextvars import copy_context
from typing import Any

from .._base.call_site import Site, user_site
from .._placement.scope import Scope
from .._scheduler.budget import FREES_LATE
from .._scheduler.node import NEW, Node, Stages, Value, next_node_id
from .._scheduler.signal import Event
from .call_lock import CALL_LOCK
from .collector import is_collecting
from .plan import Plan
from .records import NodeRecord
from .run_ahead import note_enqueued, wait_if_far_ahead
from .runtime import Runtime
from .suspend import Steps, block_on, running_trio

# A caller that goes to sleep elsewhere keeps the inputs of its nodes that were not admitted yet, and uncounted.
_MOST_UNADMITTED = 8


def enqueue(
    plan: Plan,
    operands: list[Any],
    scope: Scope,
    limited: bool = True,
    site: Site | None = None,
    parent: Node | None = None,
    stages: Stages | None = None,
    into: list[Value] | None = None,
) -> list[Value]:
    """Make the node for a call whose operands are all in the right memory. It takes over ``operands``.

    ``into``: values with no data, failure or producer yet, which become its first results.
    """
    pool = plan.pool
    runtime = plan.home.runtime
    scheduler = runtime.scheduler
    if limited and scope.stop is not None:
        wait_if_far_ahead(runtime, scope)
    node = Node.__new__(Node)
    node.id = node_id = next_node_id()
    node.plan = plan
    node.queue = pool.queue
    node.arguments = operands
    node.state = NEW
    node.pure = plan.pure
    node.tolerant = plan.tolerant
    node.overwrites = plan.mutates
    node.opaque = plan.is_opaque
    node.demanded = node.runs_alone = False
    node.parent = parent
    node.stages = stages
    node.older = node.newer = node.run = None
    node.context = copy_context()
    if site is None:
        site = user_site()
    node.code, node.offset, node.module, node.environment = site
    node.caller = current_caller()
    group = node.group = None if scope.group is None else _owner(scope)
    node.priority = 0 if group is None else group.priority
    node.record = NodeRecord.of(node_id, plan, operands, site, runtime.profiles) if runtime.profiles else None
    values: list[Value] = []
    cells = []
    for array_type in plan.types:
        if into is not None and len(values) < len(into):
            value = into[len(values)]
            value.node_id = node_id
        else:
            value = Value(node_id, array_type)
        if plan.is_view:
            value.base = operands[0].base or operands[0]
        value.cell = cell = scheduler.new_cell(value, node)
        values.append(value)
        cells.append(cell)
    node.outputs = tuple(cells)

    while True:
        with CALL_LOCK:
            if runtime.closed and (runtime.stopped or not (plan.op.restates or scope.in_kernel())):
                raise runtime.closed_error()
            if not (limited and _seems_full(runtime)):
                scheduler.inbox.append(node)
                break
        limited = _wait_for_room(runtime, scope)
    if not pool.notify():
        runtime.coordinator.notify()
    if scope.stop is not None:
        note_enqueued(node, plan, scope)
    return values


def _owner(scope: Scope) -> Any:
    """The group of a new node. Code that is being stopped keeps its own, or its last op would resume all its work."""
    group: Any = scope.group
    if group.open or (scope.stop is not None and scope.stop.make_error is not None):
        return group
    return group.innermost_open()


def make_room(runtime: Runtime, scope: Scope) -> None:
    """Wait for room now, ahead of steps that hold the call lock and so cannot."""
    if scope.stop is not None:
        wait_if_far_ahead(runtime, scope)
    while _seems_full(runtime) and not runtime.closed and _wait_for_room(runtime, scope):
        pass


def _seems_full(runtime: Runtime) -> bool:
    if FREES_LATE and len(runtime.scheduler.inbox) >= _MOST_UNADMITTED:
        return True
    budget = runtime.scheduler.budget
    nodes = len(runtime.scheduler.inbox) + budget.nodes
    return nodes >= budget.max_nodes or (nodes > 0 and budget.bytes + runtime.unheard_bytes >= budget.max_bytes)


def _wait_for_room(runtime: Runtime, scope: Scope) -> bool:
    """False if the limits do not apply to this caller."""
    if scope.in_kernel() or is_collecting() or not runtime.may_wait():
        return False
    block_on(_room(runtime), None, "the executor's queue is full", "Await ae.throttle() before enqueuing.")
    return True


def _room(runtime: Runtime) -> Steps[None]:
    budget = runtime.scheduler.budget
    room = Event()

    def look() -> bool:
        runtime.unheard_bytes = 0
        if full := budget.is_full() and not runtime.closed:
            budget.wanting_room.append(room)
        return full

    if runtime.call(look):
        try:
            yield room
        finally:
            if room.waiters is not None:
                runtime.post(lambda: budget.forget(room))


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.token = object()


_this_thread = _ThisThread()


def current_caller() -> Hashable:
    """Stands for the task or thread. An address would not do: the next task often gets the last one's."""
    if (loop := _get_running_loop()) is not None:
        task = current_task(loop)
    else:
        task = (trio := running_trio()) and trio.lowlevel.current_task() if "trio" in sys.modules else None
    if task is None:
        return _this_thread.token
    token = weakref.ref(task)
    hash(token)  # only possible while the task lives, and kept for later
    return token
