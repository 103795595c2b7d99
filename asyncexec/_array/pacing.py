"""Which ops run on their caller, and letting the workers catch up with a caller that has outrun them.

Costs count elementwise additions. Nothing here changes a result, so threads share the estimates unguarded.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

from .._base.op_def import CHEAP
from .._placement.scope import current_scope
from .._runtime.blas import HEAVY_COST
from .._runtime.loop_watch import note_inline_work
from .._runtime.runtime import Runtime
from .._runtime.suspend import has_event_loop
from .._scheduler.node import Value

# The kinds of op. The last waits for other large BLAS calls, and holds up a fork.
ALONE, FUSABLE, BLAS, BLAS_IN_TURN = range(4)

# A caller with no event loop has nothing better to do than an op that takes about as long as two hand-overs.
# Workers can share one that is fusable. BLAS has threads of its own, so a worker adds no parallelism.
_LIMITS = (2**21, 2**20, HEAVY_COST - 1, 2**22)
MOST_INLINE = max(_LIMITS)
_CHEAP = CHEAP
# About a millisecond. Whoever needs the result computes it, and that may be an event loop.
_MOST_FORMULA_COST = 2**22
# Below this, a node costs more than it gains by fusing, or by running beside others.
_WORTH_A_NODE = 2**18
# Fusing pays once a caller does this much elementwise work without looking at a value.
_WORTH_FUSING = 2**21
# Fresh pages for this many elements cost more than the arithmetic on them.
WORTH_POOLING = 2**14
_BLAS_SPINS = 8  # its threads are taken to keep their cores for so many formulas after a product
_WATCH_INTERVAL = 2**19
_CALL_COST = 1024  # of any op
_FIRST_PAUSE = 8  # cheap nodes in a row
_NODE_SECONDS = 1e-5


def runs_here(runtime: Runtime, cost: float, kind: int) -> bool:
    """For an op whose inputs are ready."""
    if cost <= _CHEAP:
        _watch_loop(runtime, cost)
        return True
    if cost > _LIMITS[kind] or _must_stay_free() or (cost >= _WORTH_A_NODE and not _is_idle(runtime)):
        return False
    if kind >= BLAS:
        runtime.passes_since_blas = 0
    if kind == FUSABLE and cost >= _WORTH_A_NODE and runtime.fuses:
        # What it did between its last two looks is the best guess at what it will do now.
        if max(runtime.fusable_cost, runtime.earlier_fusable_cost) > _WORTH_FUSING:
            return False
        runtime.fusable_cost += cost
    return True


def _watch_loop(runtime: Runtime, cost: float) -> None:
    runtime.unwatched_cost += cost + _CALL_COST
    if runtime.unwatched_cost > _WATCH_INTERVAL:
        runtime.unwatched_cost = 0
        note_inline_work()


def _must_stay_free() -> bool:
    return current_scope().no_blocking or has_event_loop()


def _is_idle(runtime: Runtime) -> bool:
    return not (runtime.scheduler.budget.nodes or runtime.scheduler.inbox)


def most_formula_cost(runtime: Runtime) -> float:
    return _MOST_FORMULA_COST if runtime.fuses and not runtime.is_blocking else 0


def runs_in_formula(runtime: Runtime, shape: tuple[int, ...], weight: float) -> bool:
    """For one more step, whose inputs are ready or steps themselves."""
    count = 1.0
    for length in shape:
        count *= length
    if count * weight <= _CHEAP:
        return runs_here(runtime, count * weight, ALONE)
    return count < _WORTH_A_NODE and not _must_stay_free()


def may_share(runtime: Runtime, cost: float) -> bool:
    """Whether the workers should assist with a formula. Calls of ``to_thread`` have their cores, and so may BLAS."""
    runtime.passes_since_blas += 1
    if runtime.host.pool.capacity < 2 or current_scope().call is not None:
        return False
    return cost >= _WORTH_FUSING or runtime.passes_since_blas > _BLAS_SPINS


def call_with_buffers(pool: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """With NumPy's large allocations coming from the executor's pool. The copy is for ``call_for_user``'s reason."""
    return copy_context().run(pool.lend_buffers().call, function, *arguments)


def note_look(runtime: Runtime) -> None:
    """The caller needs a value."""
    if runtime.fusable_cost > 0:
        runtime.earlier_fusable_cost, runtime.fusable_cost = runtime.fusable_cost, 0


def note_node(runtime: Runtime, cost: float, kind: int) -> None:
    _watch_loop(runtime, cost)  # its caller may block on each node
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
