"""What tells one call of a pure function from another: equal keys share a trace."""

from __future__ import annotations

import datetime
import enum
import inspect
import numbers
import pathlib
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._array.keys import key_of
from .._base import trees
from .._base.device_spec import Device, DeviceSpec
from .._handle.handle import Handle, asarray
from .._state.variable import Variable
from .tracer import ARRAYS

# Their own ``==`` takes -0.0 for 0.0, NaN for something new, or one time zone for another.
_BY_TEXT = (numbers.Number, datetime.date, datetime.time, datetime.timedelta, range, slice)
_BY_EQUALITY = (
    *(int, str, bytes, types.NoneType, types.EllipsisType, enum.Enum, pathlib.PurePath),
    *(type, type(np.sum), Device, DeviceSpec),
)
_LIFTED = ("asyncexec.numpy", "asyncexec.numpy.fft", "asyncexec.numpy.linalg", "asyncexec.array_api")


class MutableArgumentError(Exception):
    """Its arguments are the path to the object within a call's argument, and the object's class."""


class _Identity:
    """A key for an object whose own ``==`` is of no use, such as a variable."""

    def __init__(self, item: Any) -> None:
        self._item = item

    def __hash__(self) -> int:
        return id(self._item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._item is self._item


def is_device(item: Any) -> bool:
    """Devices are dataclasses, but no containers."""
    return isinstance(item, Device | DeviceSpec)


def argument_key(argument: Any, arrays: list[Any]) -> Hashable:
    """Adds the argument's arrays to ``arrays``, one for each position. Their types are not in the key."""
    if type(argument) is Handle:
        arrays.append(argument)
        return Handle

    def leaf_key(path: trees.Path, leaf: Any) -> Any:
        if issubclass(type(leaf), ARRAYS):
            arrays.append(leaf)
            return Handle
        return _constant_key(path, leaf)

    key: Hashable = trees.fold(leaf_key, _container_key, argument, is_device)
    return key


def _container_key(container: Any, steps: list[Any], entries: list[Any]) -> Any:
    cls: Any = type(container)
    if cls is tuple or cls is list:
        return cls, *entries
    own = {} if trees.is_dataclass(container) else getattr(container, "__dict__", {})
    if own and own is not container:
        raise MutableArgumentError((), cls)
    return cls, *[_constant_key((), step) for step in steps], *entries


def _constant_key(path: trees.Path, item: Any) -> Any:
    cls: Any = type(item)
    if issubclass(cls, Variable):
        return _Identity(item)
    if issubclass(cls, (np.generic, np.dtype)):
        return key_of(item)
    if issubclass(cls, _BY_EQUALITY):
        return cls, item
    if issubclass(cls, _BY_TEXT):
        return cls, repr(item)
    if _is_plain_function(item):
        return _Identity(item)
    if issubclass(cls, (tuple, set, frozenset)):  # a tuple comes here as a dict's key, or a set's member
        return cls, *[_constant_key(path, member) for member in item]
    raise MutableArgumentError(path, cls)


def _is_plain_function(item: Any) -> bool:
    """One that carries no state: it has no closure and is bound to no object. NumPy's count when lifted too."""
    if getattr(item, "__module__", None) in _LIFTED or isinstance(item, np.ufunc) or item is asarray:
        return callable(item)
    if type(item) is types.BuiltinFunctionType:
        return isinstance(item.__self__, types.ModuleType | None)
    return type(item) is types.FunctionType and item.__closure__ is None


def argument_names(function: Callable[..., Any], positional: int, keywords: tuple[str, ...]) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [parameter.name for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL]
    rest = next((parameter.name for parameter in parameters if parameter.kind == parameter.VAR_POSITIONAL), "args")
    return [*names[:positional], *(f"{rest}[{index}]" for index in range(positional - len(names))), *keywords]
