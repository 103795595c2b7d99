"""The ``group`` scope."""

from __future__ import annotations

import contextlib
import functools
import numbers
from collections.abc import Iterator

from .._placement.scope import changed_scope, current_scope
from .._scheduler.cancellation import cancel_group
from .._scheduler.group import Group
from .call_lock import CALL_LOCK
from .executor import live_runtimes


@contextlib.contextmanager
def group(priority: float = 0) -> Iterator[None]:
    """One request's work. Leaving by an exception cancels what has not started, unless a node outside needs it."""
    if not isinstance(priority, numbers.Real) or priority != priority:
        raise TypeError(f"priority must be a number, not {priority!r}")
    outer = current_scope().group
    this = Group(outer and outer.innermost_open(), float(priority))
    try:
        with changed_scope(group=this):
            yield
    except BaseException:
        cancel_work(this)
        raise
    finally:
        this.open = False


def cancel_work(group: Group) -> None:
    with CALL_LOCK:
        group.open, group.cancelled = False, True
    for runtime in live_runtimes.copy():
        if runtime.scheduler.inbox or group in runtime.scheduler.members:
            runtime.tell(functools.partial(cancel_group, runtime.scheduler, group))
