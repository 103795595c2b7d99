"""What handles and variables have in common, and turning a call's arguments into operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import trees
from .._base.call_site import user_site, warn_at
from .._base.ndarrays import Unbuffered
from .._devices.host_kernels import to_array
from .._placement.scope import current_scope
from .._runtime.executor import current_runtime
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .apply import apply
from .keys import NUMBER_TYPES, is_no_nest
from .stacking import MAX_DIMENSIONS, NEST, too_deep
from .transfers import host_value

_HUGE_BYTES = 256 * 2**20
# Lists that go deeper are left to the general walker, which is slower, but minds cycles and sharing.
_USUAL_DEPTH = 4
_PLAIN_ARRAY_TYPES = frozenset({np.ndarray, np.memmap, np.recarray})


class Array(Unbuffered):
    __slots__ = ("__weakref__",)

    __array_priority__ = 1000

    def _current(self) -> Value:
        """The value that an op called now would read."""
        raise NotImplementedError

    def _operand(self) -> Value:
        """The same, if it is only for a node to read. A view then needs no node of its own."""
        return self._current()

    def _type(self) -> ArrayType:
        raise NotImplementedError


def operand(obj: Any, beside: Sequence[Any]) -> Any:
    """A value for an array, which is a snapshot unless that is a handle, and a literal for a scalar."""
    if isinstance(obj, Array):
        array = obj
        return array._operand()
    return obj if type(obj) in NUMBER_TYPES or _is_scalar(obj) else _snapshot(obj, beside)


def values(*objects: Any) -> list[Value]:
    """Like ``operand``, for arguments that NumPy turns into arrays even if they are scalars."""
    return [obj._current() if isinstance(obj, Array) else _snapshot(obj, objects) for obj in objects]


def converted(obj: Any, dtype: Any) -> Any:
    """Indices or a mask. NumPy converts a list or a number to ``dtype``, where an array must already be fit."""
    return obj if isinstance(obj, Array | np.ndarray) or holds_arrays(obj) else np.array(obj, dtype)[()]


def _is_scalar(obj: Any) -> bool:
    # A structured scalar is a view, so it needs a snapshot.
    return type(obj) in (str, bytes) or (isinstance(obj, np.generic) and not isinstance(obj, np.void))


def has_own_arithmetic(cls: type) -> bool:
    """Whether it is a subclass of ndarray that NumPy's results keep, as with units, masks or matrices."""
    return issubclass(cls, np.ndarray) and cls not in _PLAIN_ARRAY_TYPES


def _snapshot(obj: Any, beside: Sequence[Any]) -> Value:
    if holds_arrays(obj):
        return _nested(obj, {}, 1)
    if isinstance(obj, np.ndarray):
        if has_own_arithmetic(type(obj)) and not hasattr(obj, "_mask"):  # that has a message of its own
            raise TypeError(
                f"a {type(obj).__name__} is a subclass of ndarray, which an op on handles would lose. Pass "
                "np.asarray() of it to use its bare elements, or await the handles and compute with their arrays."
            )
        if obj.nbytes > _HUGE_BYTES:
            advice = "Wrap it once with ae.asarray(..., copy=False), and do not write to it afterwards."
            warn_at(user_site(), f"this op copies a NumPy array of over 256 MiB on its caller. {advice}", UserWarning)
    return host_value(to_array(obj, copy=True), runtime_beside(beside))


def _nested(entries: Any, made: dict[int, Value], depth: int) -> Value:
    """``made`` has the lists that are done, by id, since one that is shared at each level would double the work."""
    if id(entries) not in made:
        if depth > MAX_DIMENSIONS:
            raise too_deep()
        operands = [
            _nested(entry, made, depth + 1) if holds_arrays(entry) else operand(entry, entries) for entry in entries
        ]
        made[id(entries)] = apply(NEST, operands)[0]
    return made[id(entries)]


def runtime_beside(objects: Sequence[Any]) -> Runtime:
    """The runtime for a snapshot. It follows the handles beside it, so that it starts no default executor."""
    scope = current_scope()
    if scope.runtime is None:
        for obj in objects:
            if isinstance(obj, Array):
                return obj._type().runtime  # type: ignore[no-any-return]
    return current_runtime(scope)


def holds_arrays(obj: Any) -> bool:
    """Whether ``obj`` is a list or tuple with a handle or variable somewhere inside."""
    try:
        return _holds_arrays(obj, 1)
    except _DeepError:
        pass
    trees.check_nest(obj)
    return bool(trees.find(obj, Array, is_no_nest))


class _DeepError(Exception):
    """The lists go deeper than ``_USUAL_DEPTH``."""


def _holds_arrays(obj: Any, depth: int) -> bool:
    if type(obj) is not list and type(obj) is not tuple:
        return False
    if depth > _USUAL_DEPTH:
        raise _DeepError
    types = set(map(type, obj))
    for cls in types:
        if issubclass(cls, Array):
            return True
    if list in types or tuple in types:
        for entry in obj:
            if _holds_arrays(entry, depth + 1):
                return True
    return False
