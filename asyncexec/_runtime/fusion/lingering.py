"""Waiting a moment for the rest of a formula.

A run that starts while its caller is still enqueuing has to write out every intermediate that the caller holds.
"""

from __future__ import annotations

import math

from ..._scheduler.ready_queue import ReadyQueue
from ..._scheduler.scheduler import Scheduler
from .run import MAX_NODES

# Longer than a caller takes between two ops.
LINGER_SECONDS = 0.0002
# One pass over this many elements takes several times as long as that.
_MIN_ELEMENTS = 2**20


def is_mid_formula(scheduler: Scheduler, queue: ReadyQueue) -> bool:
    """Whether the newest node is a large one that can be fused, and that nobody waits for yet."""
    if not (queue.size and queue.unstarted < MAX_NODES):
        return False
    newest = next(reversed(scheduler.pending))
    if newest.queue is not queue or newest.plan.blockwise is None or newest.outputs[0].waiters:
        return False
    return math.prod(newest.plan.domain) >= _MIN_ELEMENTS
