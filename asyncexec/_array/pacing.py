"""Which ops run on their caller, and letting the workers catch up with a caller that has outrun them.

Costs count elementwise additions. Nothing here changes a result, so threads share the estimates unguarded.
"""

from __future__ import annotations

import functools
from queue import Empty, SimpleQueue

from .._base.op_def import CHEAP
from .._placement.scope import current_scope
from .._runtime.blas import HEAVY_COST
from .._runtime.fusable import MIN_ELEMENTS
from .._runtime.loop_watch import note_inline_work
from .._runtime.runtime import Runtime
from .._runtime.suspend import has_event_loop
from .._scheduler.node import Value

# The kinds of op.
ALONE, FUSABLE, BLAS = range(3)

# A caller with no event loop has nothing better to do than an op that takes about as long as two hand-overs.
# BLAS gets more room: it has threads of its own, so a worker adds no parallelism.
MOST_INLINE = HEAVY_COST - 1
_CHEAP = CHEAP
_MEDIUM = 2**19
# Fusing pays once a caller does this much elementwise work without looking at a value.
_WORTH_FUSING = 2**21
_WATCH_INTERVAL = 2**19
_CALL_COST = 1024  # of any op
_FIRST_PAUSE = 8  # cheap nodes in a row
_NODE_SECONDS = 1e-5


def runs_here(runtime: Runtime, cost: float, kind: int) -> bool:
    """For an op whose inputs are ready."""
    if cost <= _CHEAP:
        runtime.unwatched_cost += cost + _CALL_COST
        if runtime.unwatched_cost > _WATCH_INTERVAL:
            runtime.unwatched_cost = 0
            note_inline_work()
        return True
    if cost > (MOST_INLINE if kind == BLAS else _MEDIUM) or current_scope().no_blocking or has_event_loop():
        return False
    if kind == FUSABLE and cost >= MIN_ELEMENTS and runtime.settings.fuse:
        # What it did between its last two looks is the best guess at what it will do now.
        if max(runtime.fusable_cost, runtime.earlier_fusable_cost) > _WORTH_FUSING:
            return False
        runtime.fusable_cost += cost
    return True


def note_look(runtime: Runtime) -> None:
    """The caller needs a value."""
    if runtime.fusable_cost > 0:
        runtime.earlier_fusable_cost, runtime.fusable_cost = runtime.fusable_cost, 0


def note_node(runtime: Runtime, cost: float, kind: int) -> None:
    if cost <= _CHEAP:
        runtime.cheap_nodes += 1
        return
    runtime.cheap_nodes = 0
    if kind == FUSABLE:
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
    runtime.fusable_cost, runtime.earlier_fusable_cost = -4.0 * _WORTH_FUSING, 0
    bell: SimpleQueue[None] = SimpleQueue()
    wake = functools.partial(bell.put, None)
    try:
        cell.subscribe(wake)
        bell.get(timeout=count * _NODE_SECONDS)
        runtime.cheap_nodes = 0
    except Empty:
        pass
    finally:
        cell.unsubscribe(wake)
