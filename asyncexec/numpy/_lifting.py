"""From a NumPy function to one that gives handles for NumPy arrays too.

Each tries the ready path first, which saves NumPy's dispatch. What that declines goes through NumPy to the op.
"""

from __future__ import annotations

import enum
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array, values
from .._array.keys import NUMBER_TYPES
from .._array.op import positional_names
from .._array.ready.functions import call, call_ufunc
from .._array.state import HandleState
from .._base.array_spec import holds_objects
from .._base.errors import ObjectDtypeError
from .._base.thresholds import CHEAP
from .._base.trees import check_nest
from .._handle.creation import adopt
from .._handle.fallback import call_numpy
from .._handle.handle import Handle, asarray, wrap
from .._ops.elementwise import op_of_ufunc
from .._ops.one_node import leaves
from .._ops.table import OPS
from .._placement.scope import changed_scope, current_scope
from .._tracing.tracer import base_of

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_PROTOCOLS = ("__array__", "__array_ufunc__", "__array_function__", "__array_interface__")


class Holds(enum.IntFlag):
    """What a call's arguments are, or hold."""

    HANDLES = enum.auto()
    ARRAYS = enum.auto()
    LISTS = enum.auto()
    # Another library's array, a subclass of NumPy's, or objects: a handle could not stand for the result.
    OTHERS = enum.auto()


def survey(items: Any, is_checked: bool = False) -> int:
    found = 0
    for cls in set(map(type, items)) - NUMBER_TYPES:
        if cls is list or cls is tuple:
            if not is_checked:
                check_nest(items)
            found |= Holds.LISTS.value * (cls is list)
            for item in items:
                found |= survey(item, True) if type(item) is cls else 0
        elif cls is np.ndarray:
            has_objects = any(type(item) is cls and holds_objects(item.dtype) for item in items)
            found |= (Holds.OTHERS if has_objects else Holds.ARRAYS).value
        else:
            found |= _kind_of(cls)
    return found


@functools.lru_cache(maxsize=256)
def _kind_of(cls: type) -> int:
    if issubclass(cls, Array):
        return Holds.HANDLES.value
    is_array = not issubclass(cls, np.generic) and any(hasattr(cls, name) for name in _PROTOCOLS)
    return Holds.OTHERS.value * is_array


def is_plain_array(item: Any) -> bool:
    return type(item) is np.ndarray and not holds_objects(item.dtype)


def is_own_data(item: Any) -> bool:
    """Whether an array made of ``item`` is a new one, rather than a view of it or what it keeps."""
    if type(item) in (list, tuple):
        return True
    cls = type(item)
    return issubclass(cls, int | float | complex | str | bytes | range | np.generic) and not issubclass(cls, np.void)


def is_small(shape: Any, cost: int = 1) -> bool:
    """Also false under a request for a device, or a trace, which need the op."""
    if type(shape) is tuple or type(shape) is list:
        for length in shape:
            if type(length) is not int:
                return False
        shape = math.prod(shape)
    if type(shape) is not int or shape * cost > CHEAP:
        return False
    scope = current_scope()
    return scope.request is None and scope.tracer is None


def snapshot(item: Any) -> Handle:
    """Unlike ``asarray``, this moves nothing: the op that follows decides the device."""
    if is_plain_array(item) and item.flags.forc and is_small(item.size):
        return adopt(item.copy("K"))
    return wrap(values(item)[0])


def as_handles(result: Any, given: Any = (), scalars: bool = True) -> Any:
    """For what NumPy itself has computed. An array that it was ``given``, such as ``out``, or a view of one, stays."""
    if isinstance(result, tuple | list):
        entries = [as_handles(entry, given, scalars) for entry in result]
        return getattr(type(result), "_make", type(result))(entries)
    if is_plain_array(result):
        arrays = [item for item in leaves(given) if type(item) is np.ndarray]
        return (
            result if any(result is item or np.may_share_memory(result, item) for item in arrays) else asarray(result)
        )
    if scalars and type(result) in NUMBER_TYPES and isinstance(result, np.generic):
        if current_scope().tracer is None:
            return adopt(result)
        with changed_scope(tracer=None):  # a constant, so that traced code may look at it
            return asarray(result)[()]
    return result


def is_left_to_numpy(error: TypeError, args: Args, kwargs: Kwargs) -> bool:
    """Whether an op has refused what NumPy can compute: objects, or an array with a mask or a unit."""
    return isinstance(error, ObjectDtypeError) or bool(survey((*args, *kwargs.values())) & Holds.OTHERS)


def _finish(function: Function, attempt: Function, given: Args, args: Args, kwargs: Kwargs) -> Any:
    """Make a call that has a handle in it. ``args`` are the caller's own, and ``given`` stand for them."""
    try:
        result = attempt(*given, **kwargs)
    except TypeError as error:
        if not is_left_to_numpy(error, args, kwargs):
            raise
        return call_numpy(function, args, kwargs)
    if result is NotImplemented:
        result = call_numpy(function, args, kwargs)
    return result if type(result) is Handle else as_handles(result, [args, [*kwargs.values()]])


@functools.cache
def _parameters(function: Function) -> tuple[str, ...]:
    """The names of those that may be given by position."""
    if isinstance(function, np.ufunc):
        return ("",) * function.nin + ("out",) * function.nout
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return {"outer": (), "reduceat": ("array", "indices", "axis", "dtype", "out")}.get(
            function.__name__, ("array", "axis", "dtype", "out")
        )
    return positional_names(function)


def _fills_an_array(function: Function, args: Args, kwargs: Kwargs) -> bool:
    outs = [item for name, item in zip(_parameters(function), args, strict=False) if name == "out"]
    return any(issubclass(type(item), np.ndarray) for item in leaves([outs, kwargs.get("out")]))


def _by_position(function: Function, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """So that ``np.sum(a=x)`` has a first argument."""
    kwargs = dict(kwargs)
    for name in _parameters(function)[len(args) :]:
        if name not in kwargs or name == "out":
            break
        args += (kwargs.pop(name),)
    return args, kwargs


def _is_of_this_package(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("asyncexec.numpy")


def _original(item: Any) -> Any:
    """A function of this package that is given to another, as in ``apply_along_axis``, gets NumPy's arrays."""
    is_lifted = type(item) is Ufunc or (inspect.isroutine(item) and _is_of_this_package(item))
    return getattr(item, "__wrapped__", item) if is_lifted else item


def compute(function: Function, args: Args, kwargs: Kwargs, aliases: Function | None = None) -> Any:
    """A call whose first argument is no handle."""
    found = survey((*args, *kwargs.values()))
    if not found & (Holds.HANDLES | Holds.ARRAYS | Holds.OTHERS):
        # Python's own values: there is nothing to wait for. ``np.sqrt(2)`` and ``np.prod(shape)`` stay numbers.
        return as_handles(function(*args, **kwargs), scalars=bool(found))
    if _fills_an_array(function, args, kwargs) or found & (Holds.HANDLES | Holds.OTHERS) == Holds.OTHERS:
        return function(*args, **kwargs)
    args, kwargs = _by_position(function, args, kwargs)
    if aliases is not None and aliases(*args, **kwargs) and (not found & Holds.HANDLES or type(args[0]) is np.ndarray):
        return function(*args, **kwargs)
    given = [*map(_original, args)]
    for position, item in enumerate(given):
        if isinstance(item, Array) or found & Holds.OTHERS:
            break
        # NumPy would not look for handles inside a list, and waits for them.
        if type(item) is np.ndarray or (not position and type(item) in (list, tuple) and survey(item) & Holds.HANDLES):
            given[position] = own = snapshot(item)
            result = _finish(function, function, tuple(given), args, kwargs)
            if type(result) is Handle and type(item) is np.ndarray and base_of(result) is base_of(own):
                return call_numpy(function, args, kwargs)  # it gives its argument back, as ``np.diff(a, 0)`` does
            return result
    return _finish(function, function, tuple(given), args, kwargs)


def computing(function: Function) -> Function:
    """For a function of arrays, or a method of a ufunc."""
    op = OPS.get(function)
    aliases = None if op is None else op.aliases

    def lifted(*args: Any, **kwargs: Any) -> Any:
        result = NotImplemented if op is None else call(op, op.run, args, kwargs)
        if result is not NotImplemented:
            return result
        if not args or type(args[0]) is not Handle:
            return compute(function, args, kwargs, aliases)
        try:
            result = function(*args, **kwargs)
        except TypeError as error:
            if not is_left_to_numpy(error, args, kwargs):
                raise
            return call_numpy(function, args, kwargs)
        return result if type(result) is Handle else as_handles(result, [args, [*kwargs.values()]])

    return lifted


def aliasing(function: Function) -> Function:
    """For a function that gives views. Those of NumPy's arrays are NumPy's, so that no write is lost."""
    op, takes_many = OPS[function], not _parameters(function)

    def as_array(item: Any) -> Any:
        if isinstance(item, Array | np.ndarray) or not is_own_data(item):
            return item
        if function is np.trim_zeros or (function in (np.real, np.imag) and np.isscalar(item)):
            return item  # they keep a list a list, and a number a number
        if function is np.ix_ and not survey([item]) & Holds.HANDLES:
            item = np.ix_(item)[0]  # an empty list counts as integers
        try:
            return asarray(item)
        except TypeError as error:
            if not is_left_to_numpy(error, (item,), {}):
                raise
            return item

    def lifted(*args: Any, **kwargs: Any) -> Any:
        result = call(op, op.run, args, kwargs)
        if result is not NotImplemented:
            return result
        if takes_many:
            return function(*map(as_array, args), **kwargs)
        if args and type(args[0]) is Handle:
            return function(*args, **kwargs)
        args, kwargs = _by_position(function, args, kwargs)
        return function(*map(as_array, args[:1]), *args[1:], **kwargs)

    return lifted


def joining(function: Function) -> Function:
    """For a function of a sequence of arrays."""
    op = OPS[function]

    def lifted(*args: Any, **kwargs: Any) -> Any:
        result = call(op, op.run, args, kwargs)
        if result is not NotImplemented:
            return result
        found = survey((*args, *kwargs.values()))
        if found & Holds.OTHERS or not found & (Holds.HANDLES | Holds.ARRAYS):
            return compute(function, args, kwargs)
        args, kwargs = _by_position(function, args, kwargs)
        if not args or type(args[0]) not in (list, tuple) or _fills_an_array(function, args, kwargs):
            return compute(function, args, kwargs)
        return _finish(function, op.enqueue, args, args, kwargs)

    return lifted


class Ufunc:
    """A ufunc that gives handles. It is no function, since a ufunc in a class body does not become a method."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.__wrapped__ = ufunc
        self._op, self._inputs = op_of_ufunc(ufunc), ufunc.nin
        self.__doc__ = ufunc.__doc__
        for name in ("accumulate", "outer", "reduce", "reduceat"):
            method = getattr(ufunc, name)
            setattr(self, name, functools.wraps(method)(computing(method)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        op = self._op
        if op is not None and len(args) == self._inputs and "out" not in kwargs:
            handle = args[0] if isinstance(args[0], HandleState) else args[-1]
            if isinstance(handle, HandleState):
                result = call_ufunc(handle, op, args, kwargs)
            else:
                result = call(op, op.run, args, kwargs)
            if result is not NotImplemented:
                return result
        ufunc = self.__wrapped__
        if Handle not in map(type, args):
            is_numbers = not kwargs and NUMBER_TYPES.issuperset(map(type, args))
            return ufunc(*args) if is_numbers else compute(ufunc, args, kwargs)
        try:
            result = ufunc(*args, **kwargs)
        except TypeError as error:
            if not is_left_to_numpy(error, args, kwargs):
                raise
            return call_numpy(ufunc, args, kwargs)
        return result if type(result) is Handle else as_handles(result, [args, [*kwargs.values()]])

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance
        return np.ufunc

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is _original(other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ufunc, (self.__wrapped__,)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
