"""What ``jit`` gives in place of a function. Compiled, it adds no frame to the stack."""

from __future__ import annotations

import functools
import sys
from operator import attrgetter
from types import FunctionType, MethodType
from typing import Any

from .._placement.scope import current_scope
from .cancellation import CHECKPOINT
from .explanation import explain
from .following import Decorated, as_twin, redirect
from .loops.sites import wake_loops
from .reach import admit_package_of
from .registry import Twin
from .sampler import SAMPLER
from .statements import Pooling
from .twin import twin_of

_monitoring: Any = getattr(sys, "monitoring", None)
_get_trace = sys.gettrace
_cancellable = CHECKPOINT.on


def is_watched() -> bool:
    """Whether a debugger or a coverage tool is at work, which must see the original."""
    if _get_trace() is not None:
        return True
    return _monitoring is not None and (_monitoring.get_tool(0) is not None or _monitoring.get_tool(1) is not None)


class Jitted(Decorated):
    def __init__(self, fn: Any, wait: bool) -> None:
        functools.update_wrapper(self, fn, updated=("__dict__",) if type(fn) is FunctionType else ())
        self._fn, self._wait = fn, wait
        self._twin: Twin | None = None
        self._original: Any = None
        self._pooling = Pooling()
        # At once, since a frame that is running cannot be given other code.
        self._fast = redirect(fn, self._twin_function)
        self._is_function = type(fn) is FunctionType

    def _twin_function(self, function: FunctionType) -> Any:
        admit_package_of(function)
        self._original, self._code = function, function.__code__
        self._defaults, self._keyword_defaults = function.__defaults__, function.__kwdefaults__
        self._twin = twin_of(function.__code__, function.__globals__, self._wait)
        return function if self._twin.code is None else as_twin(function, self._twin)

    def _as_twin(self) -> Any:
        original = self._original
        # A tool that reloads modules changes a function in place.
        if original is not None and (
            original.__code__ is not self._code
            or original.__defaults__ is not self._defaults
            or original.__kwdefaults__ is not self._keyword_defaults
            or not self._is_function
        ):
            self._fast = redirect(self._fn, self._twin_function)
        return self._fast

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._original is None or is_watched():
            return self._fn(*args, **kwargs)
        function = self._as_twin()
        if not SAMPLER.is_running:
            SAMPLER.start()
        if self._wait:
            wake_loops()
        scope = current_scope()
        can_be_cancelled = scope.before_op is not None
        if can_be_cancelled:
            _cancellable.append(None)
        loan = None
        try:
            loan = self._pooling.begin(scope)
            return function(*args, **kwargs)
        finally:
            if can_be_cancelled:
                _cancellable.pop()
            if loan is not None:
                self._pooling.end(loan)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if self._is_function:
            return self if instance is None else MethodType(self, instance)
        return self

    # ``inspect`` takes whatever has these for a function. A ``__getattr__`` would slow every call.
    __code__ = property(attrgetter("_fn.__code__"))
    __defaults__ = property(attrgetter("_fn.__defaults__"))
    __kwdefaults__ = property(attrgetter("_fn.__kwdefaults__"))
    __globals__ = property(attrgetter("_fn.__globals__"))
    __closure__ = property(attrgetter("_fn.__closure__"))

    def explain(self) -> str:
        """Say, by file and line, what has been compiled or fused so far, and why a hot loop was not."""
        return explain(self._twin)

    def __repr__(self) -> str:
        return f"<jit of {self._fn!r}>"

    def __reduce__(self) -> Any:
        name, module = getattr(self, "__qualname__", ""), getattr(self, "__module__", "")
        found: Any = functools.reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module)
        )
        # A pickle names no private module.
        return (
            name if found is self else (functools.partial(sys.modules["asyncexec"].jit, wait=self._wait), (self._fn,))
        )
