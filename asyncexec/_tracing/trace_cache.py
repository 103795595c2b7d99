"""The traces of a pure function."""

from __future__ import annotations

import itertools
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._array.array import values as values_of
from .._base import trees
from .._base.errors import logger
from .._handle.handle import Handle
from .._placement.scope import current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .recording import runtime_of
from .signatures import MutableArgumentError, argument_key, argument_names, is_device
from .tracer import ARRAYS
from .traces import Trace

_MAX_TRACES = 64
_TRACES_BEFORE_WARNING = 8
# How long a thread waits for another's trace before it makes its own: the other may be waiting for this one.
_PATIENCE_SECONDS = 5.0

_next_use = itertools.count().__next__


class _Key(NamedTuple):
    runtime: Runtime
    scopes: str
    errstate: Hashable
    keywords: tuple[str, ...]
    arguments: tuple[Hashable, ...]  # each with the types of its arrays
    aliases: tuple[int, ...]  # for each array its first position, if any array is given twice


def _aliases(arrays: list[Any]) -> tuple[int, ...]:
    if len(arrays) < 2 or len(set(map(id, arrays))) == len(arrays):
        return ()
    firsts: dict[int, int] = {}
    return tuple([firsts.setdefault(id(array), position) for position, array in enumerate(arrays)])


class TraceCache:
    """Keeps the most recently used ones. Threads share it."""

    def __init__(self, name: str, fn: Callable[..., Any]) -> None:
        self._name, self._fn = name, fn
        self._traces: dict[_Key, Trace] = {}  # replaced under the call lock
        self._tracing: dict[int, threading.RLock] = {}  # by process: a forked child lacks the thread that held it
        self._history: list[_Key] | None = []  # None once it has warned
        # An np.errstate inside the function inherits from the caller's, which is then part of what is traced.
        self._sets_context = False

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arrays, outlines = self.outlines(args, kwargs)
        values = values_of(*arrays)
        types = [value.type for value in values]
        arguments = tuple([(outline, *types[start:end]) for start, outline, end in outlines])
        key = _Key(
            runtime_of(values), current_scope().rules, self._errstate(), tuple(kwargs), arguments, _aliases(arrays)
        )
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
        return found(arrays, values)

    def clear(self) -> None:
        with CALL_LOCK:
            forgotten, self._traces = self._traces, {}
            self._history = None if self._history is None else []
        del forgotten  # outside the call lock, since that may free arrays

    def outlines(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        """The call's arrays; and for each argument its key, between the positions of its first and last array."""
        arrays: list[Any] = []
        outlines = []
        try:
            for argument in (*args, *kwargs.values()):
                outlines.append((len(arrays), argument_key(argument, arrays), len(arrays)))
        except MutableArgumentError as error:
            path, cls = error.args
            name = argument_names(self._fn, len(args), tuple(kwargs))[len(outlines)]
            raise TypeError(
                f"argument {trees.label(name, path)!r} of {self._name} holds an object of type {cls.__name__}, which "
                "could change between calls. With pure=True, pass arrays, variables and immutable values, in nested "
                "tuples, lists, dicts and dataclasses. Without it, any argument works."
            ) from None
        return arrays, outlines

    def _usable(self, key: _Key, values: list[Value]) -> Trace | None:
        trace = self._traces.get(key)
        return trace if trace is not None and trace.accepts(values) else None

    def _errstate(self) -> Hashable:
        return (*np.geterr().values(), id(np.geterrcall())) if self._sets_context else None

    def _trace(self, key: _Key, args: tuple[Any, ...], kwargs: dict[str, Any], values: list[Value]) -> Trace:
        def code(parameters: list[Handle]) -> Any:
            unused = iter([parameters[first] for first in key.aliases] or parameters)
            given = trees.map_with_paths(
                lambda path, leaf: next(unused) if issubclass(type(leaf), ARRAYS) else leaf, (args, kwargs), is_device
            )
            before = trees.leaves_by_path(given, is_device)
            result = self._fn(*given[0], **given[1])
            after = trees.leaves_by_path(given, is_device)
            if before.keys() != after.keys() or any(leaf is not after[path] for path, leaf in before.items()):
                raise TypeError(
                    f"{self._name} changes a list, dict or dataclass among its arguments, of which it has only a copy. "
                    "Build a new one and return that, or leave out pure=True."
                )
            return result

        made = Trace(key.runtime, self._name, code, values)
        made.last_use = _next_use()
        self._sets_context |= made.sets_context
        key = key._replace(errstate=self._errstate())
        with CALL_LOCK:
            traces = {old: trace for old, trace in self._traces.items() if trace.accepts(()) and not old.runtime.closed}
            traces[key] = made
            if len(traces) > _MAX_TRACES:
                del traces[min(traces, key=lambda old: traces[old].last_use)]
            replaced, self._traces = self._traces, traces
        del replaced  # outside the call lock, since that may free arrays
        self._note_trace(key)
        return made

    def _note_trace(self, key: _Key) -> None:
        if (history := self._history) is None:
            return
        history[:] = [*(old for old in history if old.runtime is key.runtime), key]
        if len(history) >= _TRACES_BEFORE_WARNING:
            self._history = None
            logger.warning("%s has been traced %d times, since %s", self._name, len(history), self._cause(history))

    def _cause(self, history: list[_Key]) -> str:
        if 2 * len(set(history)) <= len(history):
            return "a handle that it captures keeps being written. Pass that as an argument, or use an ae.Variable."
        seen: defaultdict[str, set[Hashable]] = defaultdict(set)
        for key in history:
            names = argument_names(self._fn, len(key.arguments) - len(key.keywords), key.keywords)
            for name, argument in zip(names, key.arguments, strict=True):
                seen[f"its argument {name!r}"].add(argument)
            seen["the device scope, policy or np.errstate around it"].add((key.scopes, key.errstate))
            seen["which of its arguments are the same array"].add(key.aliases)
        return (
            f"{max(seen, key=lambda name: len(seen[name]))} keeps changing. Each new shape, dtype, device or Python "
            "value needs a trace: pad arrays to a few shapes, and pass numbers as arrays."
        )
