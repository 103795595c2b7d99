"""Following a call: giving, for a callable, one that does the same through its twin."""

from __future__ import annotations

import dis
import functools
import weakref
from collections.abc import Callable
from time import perf_counter
from types import CodeType, FunctionType, MethodType
from typing import Any

from .._base.thresholds import SHORTEST_FOLLOWED_CALL, WORK_TO_FOLLOW
from .reach import is_in_reach
from .registry import GAINS, READS_STACKS, TWINS, Twin
from .sites import Site

_TRUSTED_CALLS, _TRIAL_CALLS, _SAMPLES_BETWEEN_TRIALS = 3, 32, 8
_SHORT_CODE = 120  # bytes
_BACKWARD_JUMPS = frozenset(code for name, code in dis.opmap.items() if "BACKWARD" in name)


class Decorated:
    """The base of what ``jit`` gives, so that a call of one from a twin can be followed too."""

    __slots__ = ()
    __wrapped__: Any


def redirect(callee: Any, change: Callable[[FunctionType], Any]) -> Any:
    """``callee`` with ``change`` applied to the Python function that it would run, or itself if there is none."""
    kind = type(callee)
    if kind is FunctionType:
        return change(callee)
    if kind is MethodType:
        function = redirect(callee.__func__, change)
        return callee if function is callee.__func__ else MethodType(function, callee.__self__)
    if kind is functools.partial:
        function = redirect(callee.func, change)
        return callee if function is callee.func else functools.partial(function, *callee.args, **callee.keywords)
    if issubclass(kind, Decorated):
        return redirect(callee.__wrapped__, change)
    call = _member(kind, "__call__")
    if type(call) is FunctionType:
        function = change(call)
        return callee if function is call else MethodType(function, callee)
    if call is _TYPE_CALL:
        initialise = _member(callee, "__init__")
        if type(initialise) is FunctionType and _member(callee, "__new__") is object.__new__:
            function = change(initialise)
            return callee if function is initialise else functools.partial(_construct, callee, function)
    return callee


_TYPE_CALL = vars(type)["__call__"]


def _member(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def _construct(cls: type, initialise: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance: Any = object.__new__(cls)
    result = initialise(instance, *args, **kwargs)
    if result is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def as_twin(function: FunctionType, twin: Twin) -> FunctionType:
    """Made anew for each call, since a kept one would keep the function's closure and defaults alive."""
    assert twin.code is not None
    copy = FunctionType(twin.code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


class CallSite(Site):
    """A call, with the calls in its arguments. It goes off when its callees are too short to pay for being followed."""

    __slots__ = ("_callees", "_calls", "_found", "_make_twin", "_samples", "_saved", "_since", "_trust")

    def connect(self, callees: weakref.WeakSet[Twin], make_twin: Callable[..., Twin | None]) -> None:
        """``callees`` notes the twins that are reached.

        A call may never come again, and a frame that is running cannot be given other code. So the first few are
        followed on trust.
        """
        self._callees, self._make_twin, self._samples, self._trust = callees, make_twin, 0, _TRUSTED_CALLS
        self._begin_trial()

    def _begin_trial(self) -> None:
        self._calls, self._found, self._since, self._saved = 0, False, perf_counter(), GAINS.work
        self.on = True

    def heat(self) -> None:
        self._samples += 1
        if not self.on and (self._samples < _SAMPLES_BETWEEN_TRIALS or self._samples % _SAMPLES_BETWEEN_TRIALS == 0):
            self._begin_trial()

    def look_again(self) -> None:
        """The first calls may have been small, or have come when no twin could be afforded."""
        if not self.on:
            self._trust = _TRUSTED_CALLS
            self._begin_trial()

    def may_gain(self) -> bool:
        return self._samples > 0

    def follow(self, callee: Any) -> Any:
        # A decorated function is always followed, so that its recursion takes no more of the stack than it did.
        function: Any = callee.__func__ if type(callee) is MethodType else callee
        if issubclass(type(function), Decorated):
            if self._trust and function._twin is not None:
                self._callees.add(function._twin)
                self._trust -= 1
            return function._as_twin() if function is callee else MethodType(function._as_twin(), callee.__self__)
        followed = redirect(callee, self._twin_function)
        self._calls += 1
        self._trust = max(self._trust - 1, 0)
        if self._calls >= _TRIAL_CALLS or not (self._trust or self._samples):
            are_long = perf_counter() - self._since > self._calls * SHORTEST_FOLLOWED_CALL
            has_paid = GAINS.work - self._saved > self._calls * WORK_TO_FOLLOW
            goes_on = self._found and self._samples > 0 and (are_long or has_paid)
            self._begin_trial()
            self.on = goes_on
        return followed

    def _twin_function(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        twin = TWINS[self.wait].get(id(code))
        is_trusted = self._trust > 0 and (twin is not None or not READS_STACKS or _may_run_long(code))
        if twin is None and (self.wait or is_trusted) and is_in_reach(code.co_filename):
            twin = self._make_twin(code, function.__globals__, self.wait, _has_loop(code))
        if twin is None or twin.code is None or not (twin.gains or is_trusted):
            return function
        if not self._found or self.wait or is_trusted or self._calls < _TRUSTED_CALLS:
            self._callees.add(twin)
        self._found = True
        return as_twin(function, twin)


def _may_run_long(code: CodeType) -> bool:
    """Whether it has a loop, or is so short that it can do little but call a function that has."""
    return len(code.co_code) < _SHORT_CODE or _has_loop(code)


def _has_loop(code: CodeType) -> bool:
    return not _BACKWARD_JUMPS.isdisjoint(code.co_code[::2])
