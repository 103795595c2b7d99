"""The ``function`` decorator, and its cache of traces."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Protocol, Self, TypeVar, overload

import numpy as np

from .._array.apply import runtime_for
from .._array.keys import NoKeyError
from .._base.errors import logger
from .._base.op_def import OpDef
from .._handle.handle import Handle, wrap
from .._placement.scope import current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .graph import Graph
from .signatures import argument_key, argument_names, values_of
from .surroundings import Reading, Surroundings
from .tracer import Tracer, is_array, open_tracer, value_of
from .traces import Trace, trace
from .trees import argument_members, label, leaves, map_tree

_MAX_TRACES = 64
_TRACES_BEFORE_WARNING = 8
# How long a thread waits for another's trace before it makes its own: the other may be waiting for this one.
_PATIENCE_SECONDS = 5.0

_next_use = itertools.count().__next__

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")
_R_co = TypeVar("_R_co", covariant=True)
_Instance = TypeVar("_Instance")


class _Key(NamedTuple):
    runtime: Runtime
    scopes: str
    errstate: Hashable
    keywords: tuple[str, ...]
    arguments: tuple[Hashable, ...]  # each with the kinds of its arrays


class _Kept(NamedTuple):
    trace: Trace
    readings: list[Reading]

    def changed(self) -> str | None:
        """An attribute that is no longer what the trace read."""
        for reading in self.readings:
            if not reading.holds():
                return reading.name
        return None


class Method(Protocol[_P, _R_co]):
    """A traced function, bound to an instance."""

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R_co: ...

    def graph(self, *args: _P.args, **kwargs: _P.kwargs) -> Graph: ...

    def clear(self) -> None: ...


class Function(Generic[_P, _R_co]):
    """A function that is traced once for each kind of input, and then replayed at the cost of one enqueue."""

    def __init__(self, fn: Callable[_P, _R_co]) -> None:
        if not callable(fn):
            raise TypeError(f"function() takes a function, not {type(fn).__name__}")
        self._name = str(getattr(fn, "__name__", type(fn).__name__))
        if inspect.iscoroutinefunction(fn):
            raise TypeError(f"{self._name} is async def, but traced code cannot wait. Use def, and await its results.")
        functools.update_wrapper(self, fn, updated=())
        self._fn: Callable[..., Any] = fn
        self._op = OpDef(self._name, fn, fn)  # only its name is used, by errors
        self._traces: dict[_Key, _Kept] = {}  # changed under the call lock
        self._tracing: dict[int, threading.RLock] = {}  # by process: a forked child lacks the thread that held it
        self._history: list[_Key] | None = []  # None once it has warned
        # An np.errstate inside the function inherits from the caller's, which is then part of what is traced.
        self._sets_context = False

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R_co:
        result: _R_co
        if (tracer := open_tracer()) is not None:
            result = self._inline(tracer, args, kwargs)
        else:
            found, values = self._trace_for(args, kwargs)
            result = found(values)
        return result

    def graph(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Graph:
        """The graph that a call with these arguments runs. It runs nothing."""
        names = argument_names(self._fn, len(args), tuple(kwargs))
        return self._trace_for(args, kwargs)[0].graph(
            [
                label(name, path)
                for name, argument in zip(names, (*args, *kwargs.values()), strict=True)
                for path, leaf in leaves(argument, argument_members).items()
                if is_array(leaf)
            ]
        )

    def clear(self) -> None:
        """Forget the traces, of all instances, and free what they hold. Calls already made are not affected."""
        with CALL_LOCK:
            forgotten, self._traces = self._traces, {}
            self._history = None if self._history is None else []
        del forgotten  # outside the call lock, since that may free arrays

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: Function[Concatenate[_Instance, _Rest], _R], instance: _Instance, owner: type | None = None
    ) -> Method[_Rest, _R]: ...

    def __get__(self: Function[..., Any], instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        method: Any = functools.update_wrapper(functools.partial(self, instance), self._fn, updated=())
        method.graph = functools.partial(self.graph, instance)
        method.clear = self.clear
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Where it has taken the plain function's name, pickle could not find that one. Traces stay behind.
        name: str = getattr(self, "__qualname__", "")
        found = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Function, (self._fn,))  # type: ignore[comparison-overlap]

    def __repr__(self) -> str:
        return f"<function {self._name}, traced>"

    def _inline(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Inside another trace its ops join that one, so that they fuse with those around them."""
        args, kwargs = tracer.arguments((args, kwargs))
        results: dict[int, Handle] = {}

        def detach(path: Any, leaf: Any) -> Any:
            return results.setdefault(id(leaf), wrap(value_of(leaf))) if is_array(leaf) else leaf

        return map_tree(detach, self._fn(*args, **kwargs))

    def _trace_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Trace, list[Value]]:
        key, values = self._key(args, kwargs)
        found = self._usable(key, values)
        if found is None:
            lock = self._tracing.setdefault(os.getpid(), threading.RLock())
            is_alone = lock.acquire(timeout=_PATIENCE_SECONDS)
            try:
                key = key._replace(errstate=self._errstate())
                found = self._usable(key, values) or self._trace(key, args, kwargs, values)
            finally:
                if is_alone:
                    lock.release()
        found.last_use = _next_use()
        return found, values

    def _usable(self, key: _Key, values: list[Value]) -> Trace | None:
        kept = self._traces.get(key)
        return kept.trace if kept is not None and kept.trace.accepts(values) and kept.changed() is None else None

    def _key(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Key, list[Value]]:
        arrays: list[Any] = []
        outlines = []
        try:
            for argument in (*args, *kwargs.values()):
                outlines.append((len(arrays), argument_key(argument, arrays), len(arrays)))
        except NoKeyError as error:
            name = argument_names(self._fn, len(args), tuple(kwargs))[len(outlines)]
            raise TypeError(
                f"argument {name!r} of {self._name} holds an object of type {error}, which cannot be hashed, so "
                "calls cannot be told apart. Pass arrays and hashable values, in nested tuples, lists and dicts."
            ) from None
        values = values_of(arrays)
        types = [value.type for value in values]
        arguments = tuple([(outline, *types[start:end]) for start, outline, end in outlines])
        scope = current_scope()
        return _Key(
            runtime_for(self._op, values, scope), scope.rules, self._errstate(), tuple(kwargs), arguments
        ), values

    def _errstate(self) -> Hashable:
        return (*np.geterr().values(), id(np.geterrcall())) if self._sets_context else None

    def _trace(self, key: _Key, args: tuple[Any, ...], kwargs: dict[str, Any], values: list[Value]) -> Trace:
        def code(tracer: Tracer) -> Any:
            parameters = map(tracer.parameter, values)
            given = map_tree(
                lambda path, leaf: next(parameters) if is_array(leaf) else leaf, (args, kwargs), argument_members
            )
            return self._fn(*given[0], **given[1])

        changed = self._traces.get(key)
        attribute = None if changed is None else changed.changed()
        surroundings = Surroundings(self._fn, args, kwargs)
        made = trace(key.runtime, self._name, code, is_kept=True)
        surroundings.warn_of_draws(self._name, "call")
        readings = surroundings.readings()
        made.last_use = _next_use()
        self._sets_context |= made.sets_context
        key = key._replace(errstate=self._errstate())
        with CALL_LOCK:
            traces = {
                old: kept for old, kept in self._traces.items() if kept.trace.accepts(()) and not old.runtime.closed
            }
            traces[key] = _Kept(made, readings)
            if len(traces) > _MAX_TRACES:
                del traces[min(traces, key=lambda old: traces[old].trace.last_use)]
            replaced, self._traces = self._traces, traces
        del replaced  # outside the call lock, since that may free arrays
        self._note_trace(key, attribute)
        return made

    def _note_trace(self, key: _Key, attribute: str | None) -> None:
        if (history := self._history) is None:
            return
        history[:] = [*(old for old in history if old.runtime is key.runtime), key]
        if len(history) >= _TRACES_BEFORE_WARNING:
            self._history = None
            cause = self._cause(history, attribute)
            logger.warning("%s has been traced %d times, since %s", self._name, len(history), cause)

    def _cause(self, history: list[_Key], attribute: str | None) -> str:
        if attribute is not None:
            return f"the attribute {attribute!r} keeps changing. Pass it as an array, or keep it in an ae.Variable."
        if 2 * len(set(history)) <= len(history):
            return "a handle that it captures keeps being written. Pass that as an argument, or use an ae.Variable."
        seen: defaultdict[str, set[Hashable]] = defaultdict(set)
        for key in history:
            names = argument_names(self._fn, len(key.arguments) - len(key.keywords), key.keywords)
            for name, argument in zip(names, key.arguments, strict=True):
                seen[f"its argument {name!r}"].add(argument)
            seen["the device scope, policy or np.errstate around it"].add((key.scopes, key.errstate))
        return (
            f"{max(seen, key=lambda name: len(seen[name]))} keeps changing. Each new shape, dtype, device or Python "
            "value needs a trace: pad arrays to a few shapes, and pass numbers as arrays."
        )


def function(fn: Callable[_P, _R]) -> Function[_P, _R]:
    """Trace ``fn`` once for each kind of input, and then replay it at the cost of one enqueue.

    Arrays are told apart by shape, dtype and device, and other arguments by type and value. Arguments and results may
    be nested tuples, lists, dicts and dataclasses. The Python code runs only while it is traced.
    """
    return Function(fn)
