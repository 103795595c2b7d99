"""All that is in force for a thread or task, in one context variable so that a call reads it once."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, Token
from threading import get_ident
from typing import Any, Generic, Protocol, TypeVar

from .._base.device_spec import HOST, DeviceSpec
from .._scheduler.group import Group, Stop
from .._scheduler.node import RUNNING, Node
from .policy import DevicePolicy

T = TypeVar("T")

_FIELDS = (
    *("runtime", "request", "policy", "group", "no_blocking", "strict", "no_blocking_thread"),
    *("kernel", "tracer", "before_op", "stop", "call"),
)


class RunningCall(Protocol):
    """A call of ``to_thread``, as the code inside it knows it."""

    def current(self) -> Any:
        """The call itself, or the running step of a stream, unless that has ended."""

    def before_op(self) -> None: ...

    def is_pending_on(self, runtime: Any) -> bool: ...

    def holds_up_close(self) -> bool: ...

    def begin_wait(self) -> None:
        """Others may compute in its place. This and ``end_wait`` do nothing on any thread but its own."""

    def end_wait(self) -> None: ...


class Scope:
    """It never changes."""

    def __init__(
        self,
        runtime: Any = None,
        request: DeviceSpec | None = None,
        policy: DevicePolicy | None = None,
        group: Group | None = None,
        no_blocking: bool = False,
        strict: bool = False,
        no_blocking_thread: int = 0,
        kernel: Node | None = None,
        tracer: Any = None,
        before_op: Callable[[], object] | None = None,
        stop: Stop | None = None,
        call: RunningCall | None = None,
    ) -> None:
        self.runtime = runtime
        self.request = request
        self.policy = policy
        self.group = group
        # These two are hints, since another thread may run in a copy of the context: ``forbids_blocking`` decides.
        self.no_blocking = no_blocking
        self.strict = strict
        self.no_blocking_thread = no_blocking_thread
        self.kernel = kernel  # the node whose kernel this code belongs to
        self.tracer = tracer  # while a function is traced, this takes every call in place of the runtime
        # Called before each op. It may raise, to stop cancelled code, or wait, to give way to other code.
        self.before_op = before_op
        self.stop = stop  # what can end this code, unless it is shielded
        self.call = call
        self.is_usual = tracer is None and (request is None or request == HOST)  # ops may take the ready path
        # The part that plans depend on, as text because a str caches its hash.
        self.rules = (
            "" if request is None and self.is_usual and policy is None else f"{request}|{policy}|{tracer is not None}"
        )

    def changed(self, **changes: Any) -> Scope:
        for name in _FIELDS:
            if name not in changes:
                changes[name] = getattr(self, name)
        return Scope(**changes)

    # Every request makes these two changes, and keywords would cost it several microseconds.

    def in_group(self, group: Group) -> Scope:
        return Scope(
            self.runtime, self.request, self.policy, group, self.no_blocking, self.strict, self.no_blocking_thread,
            self.kernel, self.tracer, self.before_op, self.stop, self.call,
        )  # fmt: skip

    def for_call(self, runtime: Any, group: Group, stop: Stop, call: RunningCall) -> Scope:
        """A call may block, and is no part of a trace."""
        return Scope(
            runtime, self.request, self.policy, group, False, False, 0, self.kernel, None, call.before_op, stop, call
        )

    def is_traced(self) -> bool:
        return self.tracer is not None and self.tracer.is_open

    def forbids_blocking(self) -> bool:
        return self.no_blocking and self.no_blocking_thread == get_ident()

    def in_kernel(self) -> bool:
        """Whether this code may enqueue although its executor is full or closed, since that is waiting for it.

        A call of ``to_thread`` obeys the limits, so it counts only once its executor is closing.
        """
        if self.kernel is not None and self.kernel.state == RUNNING:
            return True
        return self.call is not None and self.call.holds_up_close()


_scope: ContextVar[Scope] = ContextVar("asyncexec.scope", default=Scope())  # noqa: B039 (it never changes)
current_scope = _scope.get
set_scope = _scope.set


def enter_scope(**changes: Any) -> Token[Scope]:
    if "no_blocking" in changes:
        changes.setdefault("strict", False)
        changes["no_blocking_thread"] = get_ident()
    if "kernel" in changes:
        # A kernel inherits the context of the code that enqueued it, but others may need its result.
        changes["before_op"] = changes["stop"] = changes["call"] = None
    return _scope.set(current_scope().changed(**changes))


def leave_scope(token: Token[Scope]) -> None:
    try:
        _scope.reset(token)
    except ValueError:
        pass  # left from another context, as when an abandoned task is collected: that one never saw the change


class ScopeChange(Generic[T]):
    """A context manager for one use. ``changes()`` gives the fields to change, when it is entered.

    It is no generator, since a signal could leave one suspended, to reset the scope whenever it is collected.
    """

    def __init__(self, changes: Callable[[], dict[str, Any]], result: T) -> None:
        self._changes, self._result = changes, result
        self._token: Token[Scope] | None = None

    def __enter__(self) -> T:
        if self._token is not None:
            raise RuntimeError("this scope has been entered already: make a new one for each block")
        self._token = enter_scope(**self._changes())
        return self._result

    def __exit__(self, *details: object) -> None:
        assert self._token is not None
        leave_scope(self._token)


def changed_scope(**changes: Any) -> ScopeChange[None]:
    return ScopeChange(changes.copy, None)
