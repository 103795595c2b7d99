"""How operators and NumPy's protocols reach the ops, for handles and variables alike, once the ready path has declined.

This is also where another library's array gets its turn, and where a call that no op takes is left to NumPy.
"""

from __future__ import annotations

import datetime
import importlib
import numbers
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import numpy as np

from .._array.array import Array, has_own_arithmetic
from .._array.op import Op
from .._array.state import HandleState
from .._ops.elementwise import op_of_ufunc
from .._ops.outputs import call_into
from .._ops.table import OPS
from .fallback import call_numpy

# NumPy computes with these as Python objects, which needs the data.
_PYTHON_VALUES = (type(None), datetime.date, datetime.timedelta, numbers.Number)
_ARRAY_LIKE = (Array, float, int, np.ndarray, np.generic, list, tuple, range, complex, str, bytes)
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _is_foreign(other: Any) -> bool:
    """Whether ``other`` is no array, or wants to handle the operator itself, as sparse matrices and pandas do."""
    return not isinstance(other, _ARRAY_LIKE) and (not hasattr(other, "__array__") or hasattr(other, "__array_ufunc__"))


def binary_operator(op: Op, left: Any, right: Any) -> Any:
    """One of the operands is a handle or a variable."""
    other = right if isinstance(left, Array) else left
    if has_own_arithmetic(type(other)):
        return call_numpy(op.function, (left, right), {})
    if _is_foreign(other):
        # Where both sides decline, Python would compare them by identity.
        is_for_numpy = op.loop in (np.equal, np.not_equal) or isinstance(other, _PYTHON_VALUES)
        return call_numpy(op.function, (left, right), {}) if is_for_numpy else NotImplemented
    return op.enqueue(left, right)


def in_place_operator(op: Op, handle: HandleState, other: Any) -> Any:
    # A Series is read as NumPy reads it here. Leaving it the operator would rebind the name and lose the write.
    if _is_foreign(other) and getattr(other, "__array_ufunc__", None) is None:
        return NotImplemented
    return op.enqueue(handle, other)


def _overrides(cls: type, protocol: str) -> bool:
    """Whether ``cls`` is another library's array, such as a Series, that decides for itself what a call gives."""
    if issubclass(cls, Array):
        return False
    if issubclass(cls, np.ndarray):
        return has_own_arithmetic(cls) and (protocol == "__array_ufunc__" or not issubclass(cls, np.matrix))
    return hasattr(cls, protocol)


def array_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    op = op_of_ufunc(ufunc)
    result: Any
    if op is None or any(_overrides(type(item), "__array_ufunc__") for item in inputs):
        result = NotImplemented
    elif method == "__call__":
        result = _call_ufunc(op, inputs, dict(options))
    else:
        result = OPS[getattr(np.ufunc, method)].enqueue(ufunc, *inputs, **options)
    if result is NotImplemented:
        return call_numpy(getattr(ufunc, method), inputs, options, writes_first=method == "at")
    return result


def _call_ufunc(op: Op, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    out, where = options.pop("out", None), options.pop("where", True)
    if out is None and where is True:
        return op.enqueue(*inputs, **options)
    if op.kernel is not None and out is not None and len(out) == 1 and isinstance(out[0], HandleState):
        return call_into(out[0], op.kernel, inputs, options, where)
    return NotImplemented


def array_function(
    function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if len(types) > 1 and any(_overrides(cls, "__array_function__") for cls in types):
        # A subclass of ndarray, such as a Quantity, declines beside a handle, and accepts beside its array.
        is_known = all(issubclass(cls, Array | np.ndarray) for cls in types)
        return call_numpy(function, args, kwargs) if is_known else NotImplemented
    op = OPS.get(function)
    result = NotImplemented if op is None else op.enqueue(*args, **kwargs)
    return call_numpy(function, args, kwargs) if result is NotImplemented else result


def array_namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in _API_VERSIONS:
        raise ValueError(f"version {api_version!r} of the Array API standard is not one of {', '.join(_API_VERSIONS)}")
    return importlib.import_module("asyncexec.array_api")  # by name: it is built on handles, and loaded on first use
