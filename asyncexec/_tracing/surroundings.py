"""The objects that traced code can reach, so that a changed attribute or a frozen random number is noticed.

The search reads no more than the code could: it follows only the attributes and globals whose names occur in the
functions that it has met. So a counter or a large table that the code never mentions costs a call nothing.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import pickle
import random
import sys
import types
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._array.keys import NUMBER_TYPES, key_of
from .._base.call_site import user_frame
from .._base.locks import IMPORTING

_LIBRARIES = frozenset({*sys.stdlib_module_names, "numpy", "asyncexec"})
_SCALARS = NUMBER_TYPES | {str, bytes, types.NoneType}
# Of a larger NumPy array only so many evenly spaced elements are compared, or each call would read all of it.
_COMPARED_ELEMENTS = 4096
_MISSING = object()
_WRAPPED = ("__func__", "__self__", "__wrapped__", "fget", "func", "args", "keywords")
_WRAPPERS = (types.MethodType, staticmethod, classmethod, property, functools.partial, functools.cached_property)


class Reading(NamedTuple):
    """Something that the code can read, and what it was."""

    name: str
    read: Callable[[], Any]
    value: Any
    is_same: Callable[[Any, Any], bool]

    def holds(self) -> bool:
        now = self.read()
        return now is self.value or self.is_same(now, self.value)


class Surroundings:
    """What can be reached from ``roots`` now. Make it before the code is traced."""

    def __init__(self, *roots: Any) -> None:
        with IMPORTING:
            import numpy.random

        self._roots = roots
        self._generator_types = (numpy.random.Generator, numpy.random.RandomState, random.Random)
        self._generators: dict[int, Any] = {id(source): source for source in (numpy.random, random)}
        self._before = self._search()
        self._states = [(source, _state_of(source)) for source in self._generators.values()]

    def warn_of_draws(self, what: str, each: str) -> None:
        if all(_state_of(source) == state for source, state in self._states):
            return
        frame = user_frame()
        warnings.warn_explicit(
            f"{what} draws random numbers while it is traced, so every {each} gets the same ones. Draw them from "
            "asyncexec.numpy.random.default_rng(), or pass them in as an array.",
            RuntimeWarning,
            frame.f_code.co_filename,
            frame.f_lineno,
            frame.f_globals.get("__name__", "<string>"),
        )

    def readings(self) -> list[Reading]:
        """What a later call must find unchanged. What the code itself updates is a side effect of its trace."""
        updated = {key for key, old in self._before.items() if old.value is not None and not old.holds()}
        return [reading for key, reading in self._search().items() if key not in updated]

    def _search(self) -> dict[tuple[int, str], Reading]:
        self._found: dict[tuple[int, str], Reading] = {}
        self._names = {"__call__", "__getitem__", "__iter__", "__getattr__"}
        self._queue: deque[tuple[Any, str]] = deque((root, "") for root in self._roots)
        seen: dict[tuple[int, bool], Any] = {}
        owners: list[tuple[Any, set[str]]] = []
        while self._queue:
            while self._queue:
                item, name = self._queue.popleft()
                if type(item) not in _SCALARS and (id(item), bool(name)) not in seen:
                    seen[id(item), bool(name)] = item
                    if self._visit(item, name):
                        owners.append((item, set()))
            for owner, done in owners:  # a function met later may name more of their attributes
                for name in self._names - done:
                    self._visit_attribute(owner, name)
                done |= self._names
        return self._found

    def _visit(self, item: Any, name: str) -> bool:
        """``name`` is the attribute that led here, if one did. Gives whether the item's own attributes count."""
        cls = type(item)
        if issubclass(cls, self._generator_types):
            self._generators[id(item)] = item
        elif issubclass(cls, np.ndarray):
            if name and not item.dtype.hasobject:
                self._note(item, "", name, functools.partial(_sample, item), operator.eq)
        elif issubclass(cls, (list, tuple, dict, set, deque)):
            if name and not issubclass(cls, tuple):
                self._note(item, "", name, functools.partial(_entries, item), _same_entries)
            self._queue.extend((entry, name) for entry in _entries(item))
        elif cls is types.FunctionType:
            self._visit_function(item)
        elif issubclass(cls, _WRAPPERS) or cls is types.BuiltinMethodType:
            self._queue.extend((getattr(item, part, None), "") for part in _WRAPPED)
        elif issubclass(cls, types.ModuleType):
            return not _is_library(item.__name__)
        elif cls.__name__.endswith("Namespace") or not _is_library((item if issubclass(cls, type) else cls).__module__):
            return True
        elif not issubclass(cls, type):
            self._queue.append((inspect.getattr_static(item, "__wrapped__", None), ""))
        return False

    def _visit_function(self, function: Any) -> None:
        self._queue.append((getattr(function, "__wrapped__", None), ""))
        if _is_library(function.__globals__.get("__name__")):
            return
        names = set(_names_in(function.__code__))
        self._names |= names
        reached = [function.__defaults__, function.__kwdefaults__, *map(function.__globals__.get, names)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not yet assigned
                reached.append(cell.cell_contents)
        self._queue.extend((item, "") for item in reached)

    def _visit_attribute(self, owner: Any, name: str) -> None:
        own = getattr(owner, "__dict__", ())
        if name not in own and not hasattr(type(owner), name) and not isinstance(owner, type):
            return
        value = inspect.getattr_static(owner, name, _MISSING)  # no property may run
        if value is _MISSING:
            return
        is_code = hasattr(type(value), "__get__") and type(value) is not types.MemberDescriptorType
        if isinstance(owner, types.ModuleType) or (is_code and (name not in own or isinstance(owner, type))):
            self._queue.append((value, ""))
        else:
            value = self._note(owner, name, name, functools.partial(getattr, owner, name, None), _same_value)
            self._queue.append((value, name))

    def _note(self, owner: Any, key: str, name: str, read: Callable[[], Any], is_same: Callable[..., bool]) -> Any:
        self._found[id(owner), key] = reading = Reading(name, read, read(), is_same)
        return reading.value


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
        else:  # for getattr
            yield from (text for text in (constant if type(constant) is tuple else [constant]) if type(text) is str)


def _state_of(source: Any) -> bytes | None:
    if isinstance(source, random.SystemRandom):
        return None
    if hasattr(source, "bit_generator") and not isinstance(source, types.ModuleType):
        return pickle.dumps(source.bit_generator.state)
    return pickle.dumps(source.get_state(legacy=False) if hasattr(source, "get_state") else source.getstate())


def _sample(array: np.ndarray[Any, Any]) -> tuple[Any, ...]:
    array = np.asarray(array)
    step = (array.size // _COMPARED_ELEMENTS) | 1
    return array.shape, (array if step == 1 else array.flat[::step]).tobytes()


def _entries(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _same_value(now: Any, then: Any) -> bool:
    return now is then or (type(now) in _SCALARS and type(now) is type(then) and key_of(now) == key_of(then))


def _same_entries(now: list[Any], then: list[Any]) -> bool:
    return len(now) == len(then) and (all(map(operator.is_, now, then)) or all(map(_same_value, now, then)))
