"""What handles and variables have in common: each names a value, and works as an operand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._devices.host_kernels import to_array
from .._placement.scope import current_scope
from .._runtime.executor import current_runtime
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .keys import NUMBER_TYPES
from .table import FUNCTIONS
from .transfers import host_value

if TYPE_CHECKING:
    from .handle import Handle

    Method = Callable[..., Handle]


class Array:
    """The operators are declared here and defined with their ops, in the op families."""

    __slots__ = ("__weakref__", "_value")

    _value: Value | None  # None when ``_current`` has to work it out

    __hash__ = object.__hash__
    __array_priority__ = 1000

    if TYPE_CHECKING:
        __abs__: ClassVar[Method]
        __neg__: ClassVar[Method]
        __pos__: ClassVar[Method]
        __invert__: ClassVar[Method]
        __add__: ClassVar[Method]
        __radd__: ClassVar[Method]
        __sub__: ClassVar[Method]
        __rsub__: ClassVar[Method]
        __mul__: ClassVar[Method]
        __rmul__: ClassVar[Method]
        __truediv__: ClassVar[Method]
        __rtruediv__: ClassVar[Method]
        __floordiv__: ClassVar[Method]
        __rfloordiv__: ClassVar[Method]
        __mod__: ClassVar[Method]
        __rmod__: ClassVar[Method]
        __pow__: ClassVar[Method]
        __rpow__: ClassVar[Method]
        __matmul__: ClassVar[Method]
        __rmatmul__: ClassVar[Method]
        __and__: ClassVar[Method]
        __rand__: ClassVar[Method]
        __or__: ClassVar[Method]
        __ror__: ClassVar[Method]
        __xor__: ClassVar[Method]
        __rxor__: ClassVar[Method]
        __lshift__: ClassVar[Method]
        __rlshift__: ClassVar[Method]
        __rshift__: ClassVar[Method]
        __rrshift__: ClassVar[Method]
        __divmod__: ClassVar[Callable[..., tuple[Handle, Handle]]]
        __rdivmod__: ClassVar[Callable[..., tuple[Handle, Handle]]]
        __lt__: ClassVar[Method]
        __le__: ClassVar[Method]
        __gt__: ClassVar[Method]
        __ge__: ClassVar[Method]
        __eq__: ClassVar[Method]  # type: ignore[assignment]
        __ne__: ClassVar[Method]  # type: ignore[assignment]
        __getitem__: ClassVar[Method]
        __array_ufunc__: ClassVar[Callable[..., Any]]
        __array_function__: ClassVar[Callable[..., Any]]

    def _current(self) -> Value:
        """The value that an op called now would read."""
        assert self._value is not None
        return self._value

    def _type(self) -> ArrayType:
        return self._current().type


def operands(*objects: Any) -> list[Any]:
    """Values for arrays, taking snapshots of those that are not handles, and literals for scalars."""
    return [(obj._value or obj._current()) if isinstance(obj, Array) else operand(obj, objects) for obj in objects]


def operand(obj: Any, beside: Sequence[Any]) -> Any:
    if isinstance(obj, Array):
        return obj._current()
    return obj if type(obj) in NUMBER_TYPES or _is_scalar(obj) else _snapshot(obj, beside)


def values(*objects: Any) -> list[Value]:
    """Like ``operands``, for arguments that NumPy turns into arrays even if they are scalars."""
    return [obj._current() if isinstance(obj, Array) else _snapshot(obj, objects) for obj in objects]


def converted(obj: Any, dtype: Any) -> Any:
    """Indices or a mask. NumPy converts a list or a number to ``dtype``, where an array must already be fit."""
    return obj if isinstance(obj, Array | np.ndarray) or holds_arrays(obj) else np.array(obj, dtype)[()]


def _is_scalar(obj: Any) -> bool:
    # A structured scalar is a view, so it needs a snapshot.
    return type(obj) in (str, bytes) or (isinstance(obj, np.generic) and not isinstance(obj, np.void))


def _snapshot(obj: Any, beside: Sequence[Any]) -> Value:
    if holds_arrays(obj):
        stacked: Array = FUNCTIONS[np.array](obj)
        return stacked._current()
    return host_value(to_array(obj, copy=True), runtime_beside(beside))


def runtime_beside(objects: Sequence[Any]) -> Runtime:
    """The runtime for a snapshot. It follows the handles beside it, so that it starts no default executor."""
    scope = current_scope()
    if scope.runtime is None:
        for obj in objects:
            if isinstance(obj, Array):
                return obj._type().runtime
    return current_runtime(scope)


def holds_arrays(obj: Any) -> bool:
    """Whether ``obj`` is a list or tuple with a handle or variable somewhere inside."""
    if type(obj) is not list and type(obj) is not tuple:
        return False
    types = set(map(type, obj))
    if any(issubclass(cls, Array) for cls in types):
        return True
    return (list in types or tuple in types) and any(map(holds_arrays, obj))
