"""What tells one call of a function from another: equal keys share a trace."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable
from types import MemberDescriptorType
from typing import Any

from .._array.array import Array, operand
from .._array.keys import NoKeyError, key_of
from .._handle.handle import Handle
from .._scheduler.node import Value
from .tracer import is_array
from .trees import argument_members, fields_of, is_mapping, is_sequence


class _Identity:
    """A key for an object whose own ``==`` is of no use, such as an array's."""

    def __init__(self, item: Any) -> None:
        self._item = item

    def __hash__(self) -> int:
        return id(self._item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._item is self._item


def argument_key(item: Any, arrays: list[Any]) -> Hashable:
    """Adds the argument's arrays to ``arrays``, in the order of ``map_tree``. Their types are not in the key."""
    if is_array(item):
        arrays.append(item)
        return Handle
    if is_sequence(item):
        return type(item), *[argument_key(entry, arrays) for entry in item]
    if is_mapping(item):
        return type(item), *[(_constant_key(key), argument_key(entry, arrays)) for key, entry in item.items()]
    if (fields := argument_members(item)) is not None:
        return item.__class__, argument_key(fields, arrays), _other_attributes(item, fields)
    return _constant_key(item)


def _constant_key(item: Any) -> Hashable:
    cls: Any = type(item)
    if isinstance(item, Array):
        return _Identity(item)
    if is_sequence(item):
        return cls, *map(_constant_key, item)
    if is_mapping(item):
        return cls, *map(_constant_key, item.items())
    if cls is set or cls is frozenset:
        return cls, frozenset(map(_constant_key, item))
    # Field by field, since a dataclass's own ``==`` takes 1 for 1.0.
    if (fields := fields_of(item)) is not None and cls.__eq__ is not object.__eq__:
        return cls, _constant_key(fields), _other_attributes(item, fields)
    try:
        return key_of(item)
    except NoKeyError:
        if cls.__hash__ is None:
            raise NoKeyError(cls.__name__) from None
        return (cls, item) if cls.__eq__ is object.__eq__ else (cls, item, _other_attributes(item, {}))


def _other_attributes(item: Any, fields: dict[str, Any]) -> Hashable:
    """Instances that call themselves equal may still hold different weights."""
    names = [*getattr(item, "__dict__", ())]
    for base in type(item).__mro__:
        if base.__module__.partition(".")[0] not in sys.stdlib_module_names:
            names += (name for name, member in vars(base).items() if type(member) is MemberDescriptorType)
    return tuple([(name, _attribute_key(getattr(item, name, None))) for name in names if name not in fields])


def _attribute_key(value: Any) -> Hashable:
    try:
        return key_of(value)
    except NoKeyError:
        return _Identity(value)


def values_of(arrays: list[Any]) -> list[Value]:
    return [operand(array, arrays) for array in arrays]


def argument_names(function: Callable[..., Any], positional: int, keywords: tuple[str, ...]) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [parameter.name for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL]
    rest = next((parameter.name for parameter in parameters if parameter.kind == parameter.VAR_POSITIONAL), "args")
    return [*names[:positional], *(f"{rest}[{index}]" for index in range(positional - len(names))), *keywords]
