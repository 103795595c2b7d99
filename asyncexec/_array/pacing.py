"""Keeping a caller and the workers in step: letting them catch up with it, and having them assist it.

Costs count elementwise additions. Nothing here changes a result, so threads share the estimates unguarded.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

from .._base.thresholds import BLAS_SPINS, CALL_COST, CHEAP, WORTH_FUSING
from .._placement.scope import current_scope
from .._runtime.loop_watch import note_inline_work
from .._runtime.runtime import Runtime
from .._runtime.suspend import has_event_loop
from .._scheduler.node import Value

_CHEAP, _CALL_COST = CHEAP, CALL_COST  # as C numbers, where this is compiled
_WATCH_INTERVAL = 2**19  # the cost of the ops between two looks at the clock
_FIRST_PAUSE = 8  # cheap nodes in a row
_NODE_SECONDS = 1e-5


def watch_loop(runtime: Runtime, cost: float) -> None:
    runtime.unwatched_cost += cost + _CALL_COST
    if runtime.unwatched_cost > _WATCH_INTERVAL:
        runtime.unwatched_cost = 0
        note_inline_work()


def may_share(runtime: Runtime, cost: float) -> bool:
    """Whether the workers should assist with a formula. Calls of ``to_thread`` have their cores, and so may BLAS."""
    runtime.passes_since_blas += 1
    if runtime.host.pool.capacity < 2 or current_scope().call is not None:
        return False
    return cost >= WORTH_FUSING or runtime.passes_since_blas > BLAS_SPINS


def call_with_buffers(pool: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """With NumPy's large allocations coming from the executor's pool. The copy is for ``call_for_user``'s reason."""
    return copy_context().run(pool.lend_buffers().call, function, *arguments)


def note_look(runtime: Runtime) -> None:
    """The caller needs a value."""
    if runtime.fusable_cost > 0:
        runtime.earlier_fusable_cost, runtime.fusable_cost = runtime.fusable_cost, 0


def note_node(runtime: Runtime, cost: float, is_fusable: bool) -> None:
    watch_loop(runtime, cost)  # its caller may block on each node
    if cost <= _CHEAP:
        runtime.cheap_nodes += 1
        return
    runtime.cheap_nodes = 0
    if is_fusable:
        runtime.fusable_cost += cost


def keep_pace(runtime: Runtime, newest: Value) -> None:
    """Wait a moment after a stretch of cheap nodes, or each cheap op would find its input pending for ever after.

    The pauses double, and together take about as long as enqueuing those nodes did.
    """
    count = runtime.cheap_nodes
    if count < _FIRST_PAUSE or count & (count - 1) or not runtime.runs_inline or runtime.scheduler.opaque_nodes:
        return
    scope, cell = current_scope(), newest.pending_cell()
    if cell is None or scope.no_blocking or scope.kernel is not None or has_event_loop() or not runtime.may_wait():
        return
    # Small ops depend on the large ones, so this program gains little from fusing.
    runtime.fusable_cost, runtime.earlier_fusable_cost = -4.0 * WORTH_FUSING, 0
    wakeup: SimpleQueue[None] = SimpleQueue()
    wake = functools.partial(wakeup.put, None)
    try:
        cell.subscribe(wake)
        wakeup.get(timeout=count * _NODE_SECONDS)
        runtime.cheap_nodes = 0
    except Empty:
        pass
    finally:
        cell.unsubscribe(wake)
