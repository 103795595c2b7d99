"""Following a call: giving, for a callable, one that does the same through its twin."""

from __future__ import annotations

import dis
import functools
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from .budget import Budget
from .reach import is_in_reach
from .registry import TWINS, Twin
from .sites import Site

_PATIENCE = 32  # calls in a row that lead to no twin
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
    """A call, with the calls in its arguments."""

    __slots__ = ("_budget", "_callees", "_is_first", "_misses")

    def connect(self, callees: weakref.WeakSet[Twin], budget: Budget, is_repeated: bool) -> None:
        """``callees`` notes the twins that are reached.

        A call outside every loop may never come again, and a frame that is running cannot be given other code. So the
        first time it is followed on trust.
        """
        self._callees, self._budget, self._misses = callees, budget, 0
        self.on = self._is_first = not is_repeated

    def heat(self) -> None:
        self._misses, self._is_first = 0, False
        self.on = True

    def may_gain(self) -> bool:
        return self.on and not self._is_first

    def follow(self, callee: Any) -> Any:
        self._misses += 1
        followed = redirect(callee, self._twin_function)
        if self._misses > _PATIENCE or self._is_first:
            self.on = self._is_first = False
        return followed

    def _twin_function(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        twin = TWINS[self.wait].get(id(code))
        is_trusted = self._is_first and _may_run_long(code)
        if twin is None and (self.wait or is_trusted) and is_in_reach(code.co_filename):
            twin = (self._budget.build if self.wait else self._budget.twin_of)(code, function.__globals__, self.wait)
        if twin is None or twin.code is None or not (twin.gains or is_trusted):
            return function
        if twin not in self._callees:
            self._callees.add(twin)
        self._misses = 0
        return as_twin(function, twin)


def _may_run_long(code: CodeType) -> bool:
    """Whether it has a loop, or is so short that it can do little but call a function that has."""
    return len(code.co_code) < _SHORT_CODE or not _BACKWARD_JUMPS.isdisjoint(code.co_code[::2])
