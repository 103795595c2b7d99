"""What a built-in kernel gets in place of a NumPy array. It passes each NumPy call on to an interpreter."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .layout import Resident
from .unsupported import UnsupportedError, require


class Interpreter(Protocol):
    def call(self, function: Any, args: Any, options: dict[str, Any]) -> Any: ...

    def peek(self, resident: Resident) -> Any: ...


# Methods that take the same arguments as the NumPy function of their name.
_METHODS = frozenset({
    "all", "any", "argmax", "argmin", "argsort", "clip", "conj", "conjugate", "cumprod", "cumsum", "diagonal", "dot",
    "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take",
    "trace", "var",
})  # fmt: skip
_PROPERTIES: dict[str, Any] = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real, "imag": np.imag}


class StandIn(NDArrayOperatorsMixin):
    __slots__ = ("_interpreter", "dtype", "ndim", "resident", "shape", "size")

    def __init__(self, interpreter: Interpreter, resident: Resident) -> None:
        self._interpreter = interpreter
        self.resident = resident
        self.shape, self.dtype, self.ndim, self.size = resident.shape, resident.dtype, resident.ndim, resident.size

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._interpreter.call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._interpreter.call(function, args, kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name in _PROPERTIES:
            return _PROPERTIES[name](self)
        if name in ("flags", "strides", "itemsize", "nbytes"):
            return getattr(self.resident.phantom(), name)
        raise AttributeError(name)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __index__(self) -> int:
        require(not self.ndim and self.dtype.kind in "iu")
        return int(self._interpreter.peek(self.resident))

    def __bool__(self) -> bool:
        require(self.size == 1)
        return bool(self._interpreter.peek(self.resident))

    def __getitem__(self, key: Any) -> Any:
        return self._call(operator.getitem, key if type(key) is tuple else (key,))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._call(operator.setitem, key if type(key) is tuple else (key,), value)

    def astype(self, dtype: Any, order: Any = "K", casting: Any = "unsafe", copy: bool = True) -> Any:
        require(np.can_cast(self.dtype, dtype, casting))
        if not copy and self.dtype == dtype:
            flags = self.flags
            if {"K": True, "A": flags.forc, "C": flags.c_contiguous, "F": flags.f_contiguous}[order]:
                return self
        return self._call(np.ndarray.astype, np.dtype(dtype), order)

    def copy(self, order: Any = "C") -> Any:
        return self.astype(self.dtype, order)

    def flatten(self, order: Any = "C") -> Any:
        return self._call(np.ndarray.flatten, order)

    def fill(self, value: Any) -> None:
        self[...] = value

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def view(self, *args: Any, **options: Any) -> Any:
        return self._call(np.ndarray.view, *args, **options)

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, *args, **options)

    def _call(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return self._interpreter.call(function, (self, *args), options)
