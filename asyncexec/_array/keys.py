"""Cache keys for attributes and literals. Equal keys must mean equal calls, and in Python ``1 == 1.0 == True``."""

from __future__ import annotations

import copy
import enum
import types
from typing import Any

import numpy as np

from .._base import trees
from .._base.array_spec import Spec
from .accessors import StridedAccessor

NUMBER_TYPES = frozenset(
    {
        bool,
        int,
        float,
        complex,
        *(np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]),
    }
)
_PLAIN = frozenset({int, str, types.NoneType, types.EllipsisType})
_BY_IDENTITY = (type, np.ufunc, types.FunctionType, types.BuiltinFunctionType, enum.Enum)


class Canonical(tuple[Any, ...]):
    """An attribute that is its own key: whoever builds it promises that equal ones behave alike."""

    __slots__ = ()


class NoKeyError(Exception):
    """The object may change, so nothing can be cached for it."""


def key_of(item: Any) -> object:
    cls = type(item)
    if cls in _PLAIN:
        return item
    if cls is Canonical or cls is bool or cls is bytes:
        return cls, item
    if cls is tuple or cls is list:
        return (cls, *map(key_of, item))
    if cls is float or cls is complex or cls is slice:
        return cls, repr(item)  # tells 0.0 from -0.0, and finds NaN equal to itself
    if isinstance(item, np.dtype):
        return np.dtype, item
    if isinstance(item, _BY_IDENTITY):
        return cls, item
    if issubclass(cls, np.generic) or (cls is np.ndarray and item.nbytes <= 256 and not item.dtype.hasobject):
        return cls, item.dtype, item.shape, item.tobytes()
    if cls is dict:
        return (cls, *map(key_of, item.items()))
    raise NoKeyError


def literal_key(literal: Any, by_value: bool) -> object:
    cls = type(literal)
    if cls in NUMBER_TYPES:
        return key_of(literal) if by_value else cls
    if cls is StridedAccessor:
        return cls, literal.type
    return (cls, np.asarray(literal).dtype) if isinstance(literal, np.generic | str | bytes) else cls


def literal_spec(literal: Any, by_value: bool = False) -> Spec | None:
    """None for a literal that is no scalar."""
    cls = type(literal)
    value = literal if by_value else None
    if cls is int or cls is float or cls is complex:
        return Spec((), np.dtype(cls), cls, True, value)
    if isinstance(literal, np.generic | bool | str | bytes):
        return Spec((), np.asarray(literal).dtype, None, True, value)
    return None


def snapshot_attribute(item: Any) -> Any:
    """A copy of the lists, dicts and arrays in ``item``, which the caller may change before the kernel runs."""
    return trees.replace(item, (np.ndarray, set), copy.copy, _is_of_own_class, copy_all=True)


def is_no_nest(container: Any) -> bool:
    """Only lists and tuples make up the axes of an array."""
    return type(container) is not list and type(container) is not tuple


def _is_of_own_class(container: Any) -> bool:
    return is_no_nest(container) and type(container) is not dict
