"""From a NumPy function to the namespace's, which gives handles whatever arrays it is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array, values
from .._handle.handle import Handle, wrap
from .._ops.table import OPS

Function = Callable[..., Handle]


def as_array(obj: Any) -> Any:
    """Unlike ``asarray``, this moves nothing: the op that follows decides the device."""
    return obj if isinstance(obj, Array) else wrap(values(obj)[0])


def _as_handles(result: Any) -> Any:
    """For the rare arguments with which NumPy itself had to compute the result."""
    if type(result) is tuple:
        return tuple(map(_as_handles, result))
    return as_array(result) if isinstance(result, np.ndarray | np.generic) else result


def _documented(function: Callable[..., Any], lifted: Callable[..., Any]) -> Callable[..., Any]:
    lifted.__doc__ = f"As NumPy's ``{function.__name__}``, on handles."
    return lifted


def adopt_functions(names: dict[str, Any]) -> None:
    """Give a module's functions the names that they have there, for error messages, ``help`` and pickle."""
    for name, function in names.items():
        if not name.startswith("_") and getattr(function, "__qualname__", "").count("<locals>"):
            function.__name__ = function.__qualname__ = name
            function.__module__ = names["__name__"]


def lift(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose first argument is an array."""

    def lifted(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = function(as_array(x), *args, **kwargs)
        return result if type(result) is Handle else _as_handles(result)

    lifted.__wrapped__ = function  # type: ignore[attr-defined]  # for its signature
    return _documented(function, lifted)


def lift_ufunc(ufunc: np.ufunc) -> Function:
    def unary(x: Any, /, **options: Any) -> Any:
        return ufunc(as_array(x), **options)

    def binary(x1: Any, x2: Any, /, **options: Any) -> Any:
        if isinstance(x1, Array) or isinstance(x2, Array):
            return ufunc(x1, x2, **options)
        # A Python scalar must stay one, to promote weakly.
        return ufunc(x1, as_array(x2), **options) if np.isscalar(x1) else ufunc(as_array(x1), x2, **options)

    return _documented(ufunc, unary if ufunc.nin == 1 else binary)


def from_table(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that may have no handle among its arguments, so that NumPy would not dispatch."""

    def lifted(*args: Any, **kwargs: Any) -> Any:
        result = OPS[function].enqueue(*args, **kwargs)
        return _as_handles(function(*args, **kwargs)) if result is NotImplemented else result

    lifted.__wrapped__ = OPS[function].enqueue  # type: ignore[attr-defined]  # for its signature
    return _documented(function, lifted)
