"""The ``group`` scope."""

from __future__ import annotations

import contextlib
import functools
import numbers
from collections.abc import Iterator

from .._core.cancellation import cancel_group
from .._core.group import Group
from .._placement.scope import changed_scope, current_scope
from .executor import live_engines
from .gate import GATE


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
    with GATE:
        group.open, group.cancelled = False, True
    for engine in live_engines.copy():
        if engine.scheduler.inbox or group in engine.scheduler.members:
            engine.tell(functools.partial(cancel_group, engine.scheduler, group))
