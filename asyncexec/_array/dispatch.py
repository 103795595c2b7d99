"""The one decision about an op whose inputs are at hand: it runs now, is deferred, or is queued.

=========  ==================================================================================================
Now        The caller runs it: on the ready path, or else through its plan.
Deferred   It becomes a step of a formula, which whoever needs the result computes in one pass.
Queued     It becomes a node, which a worker runs. So does every op with a pending input, without asking here.
=========  ==================================================================================================

The route changes no result. ``_base/thresholds.py`` has the numbers.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from .._base import thresholds
from .._placement.scope import current_scope
from .._runtime.runtime import Runtime
from .._runtime.suspend import has_event_loop
from .pacing import watch_loop


class Route(enum.IntEnum):
    NOW = 1
    DEFERRED = 2
    QUEUED = 3
    PLANNED = 4  # only when forced: now, but never on the ready path


# The sorts of work: for one thread; which workers can fuse and share; for BLAS; and for BLAS on every core, which
# waits for other such calls and holds up a fork.
ALONE, FUSABLE, BLAS, BLAS_IN_TURN = range(4)

# As C numbers, where this is compiled.
_NOW, _DEFERRED, _QUEUED, _PLANNED = map(int, Route)
_FUSABLE, _BLAS = FUSABLE, BLAS
_CHEAP, _WORTH_A_NODE, _MIN_DEFERRED_BYTES = thresholds.CHEAP, thresholds.WORTH_A_NODE, thresholds.MIN_DEFERRED_BYTES
_MOST_ON_CALLER = (thresholds.MOST_ALONE, thresholds.MOST_FUSABLE, thresholds.HEAVY_BLAS - 1, thresholds.MOST_BLAS)


def dispatch(runtime: Runtime, cost: float, work: int, step_elements: float, step_bytes: float) -> int:
    """The op's route. The last two are the size of its result if it can be a step of a formula, and else 0."""
    forced = runtime.forced_route
    may_defer = step_bytes > 0 and runtime.fuses and not runtime.is_blocking
    if forced:
        return _QUEUED if forced == _QUEUED else _DEFERRED if forced == _DEFERRED and may_defer else _NOW
    may_defer = may_defer and step_bytes >= _MIN_DEFERRED_BYTES and step_elements < _WORTH_A_NODE

    if cost <= _CHEAP:
        watch_loop(runtime, cost)
        return _DEFERRED if may_defer else _NOW
    if current_scope().no_blocking or has_event_loop():
        return _QUEUED
    if may_defer:
        return _DEFERRED
    if cost > _MOST_ON_CALLER[work]:
        return _QUEUED
    if cost >= _WORTH_A_NODE and (runtime.scheduler.budget.nodes or runtime.scheduler.inbox):
        return _QUEUED  # it can run beside what is pending, or fuse with it
    if work == _FUSABLE and cost >= _WORTH_A_NODE and runtime.fuses:
        # What the caller did between its last two looks at a value is the best guess at what it will do now.
        if max(runtime.fusable_cost, runtime.earlier_fusable_cost) > thresholds.WORTH_FUSING:
            return _QUEUED
        runtime.fusable_cost += cost
    if work >= _BLAS:
        runtime.passes_since_blas = 0
    return _NOW


def runs_now(runtime: Runtime, cost: float, work: int) -> bool:
    """For an op that cannot be deferred."""
    return dispatch(runtime, cost, work, 0, 0) == _NOW


@contextlib.contextmanager
def forced_route(runtime: Runtime, route: Route) -> Iterator[None]:
    """Send every op that can take ``route`` down it, whatever it costs. Tests compare the routes with this."""
    before = runtime.forced_route, runtime.has_ready_path
    runtime.forced_route = route
    runtime.has_ready_path = runtime.has_ready_path and route in (Route.NOW, Route.DEFERRED)
    try:
        yield
    finally:
        runtime.forced_route, runtime.has_ready_path = before
