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
from . import exports


class Conversions(HandleState):
    """The part of ``Handle`` that gives its data away."""

    __slots__ = ()

    def __await__(self) -> Generator[Any, None, NDArray[Any]]:
        value = self._current()
        if value.data is None or not value.type.in_host_memory or current_scope().stop is not None:
            return (yield from await_on(waits.on_host(value)).__await__())
        if loop_turn_is_due():
            yield from yield_to_loop().__await__()
        return read_only(value.data)

    def resolve(self, timeout: float | None = None) -> NDArray[Any]:
        """Block until the array is computed, and give it as a read-only NumPy array."""
        return self._resolve(timeout)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # A writable copy by default, which SciPy needs. Without a copy the array is read-only.
        if copy is False:
            return np.array(self._resolve(), dtype=dtype, copy=False)
        version = self._version()
        array = _copy(self, dtype)
        is_asked_for = copy or array.dtype != self.dtype or self._is_scalar() or exports.is_for_assignment()
        return array if is_asked_for else exports.watched(array, self, version)

    def to_numpy(self) -> NDArray[Any]:
        """A writable copy, as ``np.array(h)`` gives."""
        return _copy(self, None)

    def __bool__(self) -> bool:
        return bool(_number(self))

    def __int__(self) -> int:
        return int(_number(self))

    def __float__(self) -> float:
        return float(_number(self))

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
        return (self._resolve() if index else _number(self)).item(*index)

    def tolist(self) -> Any:
        return self._resolve().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return self._resolve().tobytes(order)

    def tofile(self, *args: Any, **options: Any) -> None:
        self._resolve().tofile(*args, **options)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        return exports.capsule(self._resolve(), copy, stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU, which is where ``__dlpack__`` brings the data


def _number(handle: HandleState) -> Any:
    """A scalar as it is, and else the array."""
    if handle._storage is None and handle._numpy is not None:
        handle._look()
        return handle._numpy
    return handle._resolve()


def element(handle: HandleState) -> Any:
    """What NumPy would have in the handle's place."""
    array = handle._resolve()
    return array[()] if is_element(handle) else array


def _copy(handle: HandleState, dtype: Any) -> NDArray[Any]:
    version = handle._version()
    data = handle._ready()
    if data is not None:
        handle._look()
        array: NDArray[Any] = np.array(data, dtype, order="K")
        if version == handle._version():
            return array
    return np.array(handle._resolve(), dtype, order="K")
