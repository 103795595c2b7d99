"""The ``group`` scope."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable
from contextvars import Token
from types import TracebackType
from typing import Any, TypeVar

from .._placement.scope import Scope, current_scope, enter_scope, leave_scope
from .._scheduler.cancellation import cancel_group
from .._scheduler.group import Group
from .call_lock import CALL_LOCK
from .runtime import live_runtimes

F = TypeVar("F", bound=Callable[..., Any])


def group(priority: float = 0, *, shield: bool = False) -> GroupScope:
    """One request's work. Leaving by an exception cancels what has not started, unless someone outside needs it.

    With ``shield``, no enclosing group, request or ``to_thread`` cancels its ops.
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
        leave_group(this, error_type is not None)

    def __call__(self, function: F) -> F:
        if inspect.isasyncgenfunction(function):
            raise TypeError("group() cannot decorate an async generator: use `with ae.group():` between its yields")

        def plain(*args: Any, **kwargs: Any) -> Any:
            with GroupScope(self._priority, self._shield):
                return function(*args, **kwargs)

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            with GroupScope(self._priority, self._shield):
                return await function(*args, **kwargs)

        wrapper: Any = functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)
        return wrapper  # type: ignore[no-any-return]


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
