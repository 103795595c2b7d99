"""The functions that make an array. A small one is made at the call, and a large one by an op."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array, holds_arrays
from .._array.ready.functions import call
from .._base.array_spec import holds_objects
from .._handle.creation import adopt
from .._handle.fallback import call_numpy
from .._handle.handle import Handle, asarray
from .._ops.definitions import settled
from .._ops.table import OPS
from .._placement.scope import current_scope
from ._lifting import (
    Args,
    Function,
    Holds,
    Kwargs,
    as_handles,
    is_left_to_numpy,
    is_own_data,
    is_plain_array,
    snapshot,
    survey,
)


def _adopted(made: Any) -> Any:
    """For what NumPy has just made."""
    if type(made) is not np.ndarray:
        return as_handles(made, scalars=False) if type(made) is tuple else made
    if made.dtype.hasobject and holds_objects(made.dtype):
        return made
    return adopt(made) if made.base is None else asarray(made)


def _by_op(function: Function, implementation: Function, args: Args, kwargs: Kwargs) -> Any:
    like = kwargs.pop("like", None)
    if like is not None and not isinstance(like, Array):
        return function(*args, like=like, **kwargs)
    try:
        result = implementation(*args, **kwargs)
    except TypeError as error:
        if not is_left_to_numpy(error, args, kwargs):
            raise
        result = NotImplemented
    return _adopted(call_numpy(function, args, kwargs)) if result is NotImplemented else result


def _is_on_host(kwargs: Kwargs) -> bool:
    return "device" not in kwargs and "like" not in kwargs


def creating(function: Function) -> Function:
    """For ``zeros``, ``arange``, ``eye`` and the like."""
    op = OPS[function]

    def lifted(*args: Any, **kwargs: Any) -> Any:
        result = call(op, op.run, args, kwargs)
        if result is not NotImplemented:
            return result
        if survey((*args, *kwargs.values())) & (Holds.OTHERS | Holds.HANDLES) == Holds.OTHERS:
            return function(*args, **kwargs)
        return _by_op(function, op.enqueue, args, kwargs)

    return lifted


def imitating(function: Function) -> Function:
    """For ``zeros_like`` and its relatives."""
    op = OPS[function]

    def lifted(*args: Any, **kwargs: Any) -> Any:
        result = call(op, op.run, args, kwargs)
        if result is not NotImplemented:
            return result
        if not args:
            first = "prototype" if function is np.empty_like else "a"
            args = (kwargs.pop(first),) if first in kwargs else function(**kwargs)
        prototype = args[0]
        if type(prototype) is not Handle and not isinstance(prototype, Array):
            found = survey((*args, *kwargs.values()))
            if found & Holds.OTHERS:
                return function(*args, **kwargs)
            if not found & Holds.HANDLES and "device" not in kwargs:
                return _adopted(function(*args, **kwargs))  # cheaper than a snapshot of the prototype
            args = (snapshot(prototype), *args[1:])
        return _by_op(function, op.enqueue, args, kwargs)

    return lifted


def converting(function: Function) -> Function:
    """For ``array``, ``asarray`` and the like. Where they would alias what they are given, they are NumPy's own."""
    copies = function is np.array
    op = OPS[function]
    first = "object" if copies else "a"
    gives_itself = function in (np.asarray, np.asanyarray)

    def lifted(*args: Any, **kwargs: Any) -> Any:
        if not args:
            args = (kwargs.pop(first),) if first in kwargs else function(**kwargs)
        source = args[0]
        is_bare = len(args) == 1 and not kwargs and type(source) is Handle
        if is_bare and gives_itself and not source._is_scalar() and current_scope().request is None:
            return source
        if type(source) is not np.ndarray or copies:
            result = call(op, op.run, args, kwargs)
            if result is not NotImplemented:
                return result
        if isinstance(source, Array) or holds_arrays(source):
            return _by_op(function, op.enqueue, args, kwargs)
        is_new = kwargs.get("copy", copies) is True or is_own_data(source)
        if is_new and not _is_on_host(kwargs):
            return _by_op(function, op.enqueue, args, kwargs)
        made = function(*args, **kwargs)
        return _adopted(made) if is_new else made

    return lifted


def making(function: Function) -> Function:
    """For a function with no op, which gives new arrays."""

    def lifted(*args: Any, **kwargs: Any) -> Any:
        return _adopted(function(*map(settled, args), **{name: settled(item) for name, item in kwargs.items()}))

    return lifted


def calling_back(function: Function) -> Function:
    """For ``fromfunction``, whose result may be an array that the callback keeps."""

    def lifted(*args: Any, **kwargs: Any) -> Any:
        return as_handles(function(*args, **kwargs), scalars=False)

    return lifted


def checking(function: Function) -> Function:
    """For ``asarray_chkfinite``, which has to see the values."""

    def lifted(a: Any, dtype: Any = None, order: Any = None) -> Any:
        if not isinstance(a, Array):
            made = function(a, dtype, order)
            return _adopted(made) if is_own_data(a) else made
        result = OPS[np.array].enqueue(a, dtype, copy=None, order=order)
        function(result.resolve())
        return result

    return lifted


class IndexTrick:
    """``r_``, ``c_``, ``mgrid`` or ``ogrid``."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, key: Any) -> Any:
        made = self._original[_resolved(key)]
        return _adopted(made) if is_plain_array(made) or type(made) is tuple else made


def _resolved(key: Any) -> Any:
    """NumPy tells scalars from arrays here by their types."""
    if type(key) is slice:
        return slice(settled(key.start), settled(key.stop), settled(key.step))
    return tuple(map(_resolved, key)) if type(key) is tuple else settled(key)
