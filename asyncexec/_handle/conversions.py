"""A handle as a NumPy array, a number or text. All of these wait for it."""

# What an op gives has no type.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
import operator
from collections.abc import Generator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array.state import HandleState
from .._devices.buffers import read_only
from .._ops.families.indexing import is_element
from .._placement.scope import current_scope
from .._runtime import waits
from .._runtime.suspend import await_on, loop_turn_is_due, yield_to_loop
from . import exports, other_libraries

_FLOAT64 = np.float64


class Conversions(HandleState):
    """The part of ``Handle`` that gives its data away."""

    __slots__ = ()

    def __await__(self) -> Generator[Any, None, NDArray[Any]]:
        value = self._current()
        if value.data is None or not value.type.in_host_memory or current_scope().stop is not None:
            return as_result(self, (yield from await_on(waits.on_host(value)).__await__()))
        if loop_turn_is_due():
            yield from yield_to_loop().__await__()
        return as_result(self, read_only(value.data))

    def resolve(self, timeout: float | None = None) -> NDArray[Any]:
        """Block until the handle is computed, and give what ``await`` gives.

        Args:
            timeout: The most seconds to wait. Running out does not cancel the work.

        Returns:
            A read-only NumPy array, which no later write changes. Where NumPy would have a scalar, that scalar.

        Raises:
            TimeoutError: The time ran out.
            WouldBlockError: It would have to wait inside ``no_blocking()``.
            Exception: Whatever its op, or one that it depends on, raised.
        """
        return as_result(self, self._resolve(timeout))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self._is_scalar():
            other_libraries.check_conversion(self)
        return exports.as_array(self, dtype, copy)

    def to_numpy(self, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Block until it is computed, and give a writable copy, as ``np.array(h, dtype)`` does.

        Args:
            dtype: The dtype to convert to. By default it keeps its own.
        """
        if other_libraries.is_unwrapped_by_pandas():
            return as_result(self, exports.as_array(self, dtype, None))
        return exports.copy_of(self, dtype)

    def __bool__(self) -> bool:
        return bool(_number(self))

    def __int__(self) -> int:
        return int(_number(self))

    def __float__(self) -> float:
        number = _number(self)
        if type(number) is not _FLOAT64 and number.dtype.kind == "f" and number.dtype != _FLOAT64:
            other_libraries.refuse_widening_for_text(self)
        return float(number)

    def __complex__(self) -> complex:
        return complex(_number(self))

    def __index__(self) -> int:
        if self._storage is not None or self._numpy is None:
            array_type = self._type()
            if array_type.shape or (array_type.dtype is not None and array_type.dtype.kind not in "iu"):
                raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(_number(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._resolve()[()], ndigits)  # type: ignore[call-overload]

    def __trunc__(self) -> int:
        return math.trunc(element(self))

    def __contains__(self, item: Any) -> bool:
        return (element(item) if isinstance(item, HandleState) else item) in element(self)

    def __str__(self) -> str:
        return str(element(self))

    def __format__(self, spec: str) -> str:
        return format(element(self), spec)

    def __bytes__(self) -> bytes:
        return bytes(element(self))

    def item(self, *index: Any) -> Any:
        """Block until it is computed, and give an element as a Python value, as ``numpy.ndarray.item`` does."""
        return (exports.peek(self) if index else _number(self)).item(*index)

    def tolist(self) -> Any:
        """Block until it is computed, and give nested lists of Python values, as ``numpy.ndarray.tolist`` does."""
        return exports.peek(self).tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """Block until it is computed, and give its raw bytes, as ``numpy.ndarray.tobytes`` does."""
        return exports.peek(self).tobytes(order)

    def tofile(self, *args: Any, **options: Any) -> None:
        """Block until it is computed, and write it to a file, as ``numpy.ndarray.tofile`` does."""
        exports.peek(self).tofile(*args, **options)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        return exports.capsule(self, copy, stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU, which is where ``__dlpack__`` brings the data


def _number(handle: HandleState) -> Any:
    """A scalar as it is, and else the array."""
    if handle._storage is None and handle._numpy is not None:
        handle._look()
        return handle._numpy
    return handle._resolve()


def as_result(handle: HandleState, array: NDArray[Any]) -> Any:
    """What NumPy would have in the handle's place, given its data."""
    return array[()] if not array.ndim and (handle._type().scalar or is_element(handle)) else array


def element(handle: HandleState) -> Any:
    """The same, for a moment's reading."""
    return as_result(handle, exports.peek(handle))
