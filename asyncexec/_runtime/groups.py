"""The ``group`` scope."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from contextvars import Token
from types import TracebackType
from typing import Any, TypeVar

from .._placement.managers import decorate
from .._placement.scope import Scope, current_scope, enter_scope, leave_scope
from .._scheduler.cancellation import cancel_group
from .._scheduler.group import Group
from .call_lock import CALL_LOCK
from .runtime import live_runtimes

F = TypeVar("F", bound=Callable[..., Any])


def group(priority: float = 0, *, shield: bool = False) -> GroupScope:
    """Make the ops of a block one unit of work, which has a priority and stops as a whole.

    Leaving the block by an exception, a task's cancellation included, stops its ops that have not started, except
    those that an op, task or thread outside it needs. That destroys no state. Pure results and writes are set aside,
    and are computed if they are ever needed. Traced calls, ``submit`` and impure ops raise ``NodeCancelledError``, and
    a write that needs one of those is skipped and logged.

    Args:
        priority: Ops of a higher priority run first, and lend it to what they depend on. The default is 0.
        shield: Whether the ops go on when an enclosing group, request or call of ``to_thread`` is cancelled.

    Returns:
        A context manager for one use, which also decorates a function, an ``async def`` or a generator.

    Raises:
        TypeError: ``priority`` is not a number.

    Examples:
        >>> import contextlib, numpy as np, asyncexec as ae
        >>> counts = ae.asarray(np.zeros(1_000_000))
        >>> with contextlib.suppress(KeyError), ae.group():
        ...     counts += np.sort(counts + 1)
        ...     raise KeyError
        >>> float(counts[0])
        1.0
    """
    return GroupScope(checked_priority(priority), bool(shield))


def checked_priority(priority: Any) -> float:
    if (type(priority) is not int and not isinstance(priority, numbers.Real)) or priority != priority:
        raise TypeError(f"priority must be a number, not {priority!r}")
    return float(priority)


class GroupScope:
    """A context manager, and a decorator that makes a group for each call."""

    def __init__(self, priority: float, shield: bool) -> None:
        self._priority, self._shield = priority, shield
        self._entered: tuple[Group, Token[Scope]] | None = None

    def __enter__(self) -> None:
        if self._entered is not None:
            raise RuntimeError("a group is entered only once: call ae.group() again")
        scope = current_scope()
        outer = open_group(scope)
        this = Group(None if self._shield else outer, self._priority, outer.account if outer else None)
        self._entered = this, enter_scope(group=this, stop=None if self._shield else scope.stop)

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._entered is not None
        this, token = self._entered
        leave_scope(token)
        # A generator that is closed has not failed, and between its yields its consumer's ops have joined the group.
        leave_group(this, error_type is not None and error_type is not GeneratorExit)

    def __call__(self, function: F) -> F:
        return decorate(function, functools.partial(GroupScope, self._priority, self._shield))


def open_group(scope: Scope) -> Group | None:
    return scope.group and scope.group.innermost_open()


def leave_group(group: Group, failed: bool) -> None:
    if failed:
        cancel_work(group)
    group.open = False


def cancel_work(group: Group) -> None:
    """Calls of ``to_thread`` are left to the tasks that await them, which may be shielded."""
    with CALL_LOCK:
        group.open, group.cancelled = False, True
    for runtime in live_runtimes.copy():
        if runtime.scheduler.inbox or group in runtime.scheduler.members:
            runtime.tell(functools.partial(cancel_group, runtime.scheduler, group))
