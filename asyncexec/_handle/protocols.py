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
from .._base.call_site import user_frame
from .._base.errors import ObjectDtypeError
from .._base.exception_handlers import is_installed
from .._ops.elementwise import op_of_ufunc
from .._ops.outputs import call_into
from .._ops.table import OPS
from .fallback import call_numpy
from .numpy_arguments import call_keeping_views

# NumPy computes with these as Python objects, which needs the data.
_PYTHON_VALUES = (type(None), datetime.date, datetime.timedelta, numbers.Number)
_ARRAY_LIKE = (Array, float, int, np.ndarray, np.generic, list, tuple, range, complex, str, bytes)
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _is_foreign(other: Any) -> bool:
    """Whether ``other`` is no array, or wants to handle the operator itself, as sparse matrices and pandas do."""
    return not isinstance(other, _ARRAY_LIKE) and (not hasattr(other, "__array__") or hasattr(other, "__array_ufunc__"))


def _keeps_its_type(cls: type) -> bool:
    """Whether NumPy's arithmetic would give one of these: a subclass of ndarray, or such as PyTorch's tensor."""
    if issubclass(cls, np.ndarray | np.generic):
        return has_own_arithmetic(cls)
    return hasattr(cls, "__array_wrap__") and not hasattr(cls, "__array_ufunc__")


def _is_text(item: Any) -> bool:
    """Whether it is a handle for one string, which ``*`` repeats."""
    return isinstance(item, HandleState) and isinstance(item, str | bytes)


def binary_operator(op: Op, left: Any, right: Any) -> Any:
    """One of the operands is a handle or a variable."""
    other = right if isinstance(left, Array) else left
    if _keeps_its_type(type(other)) or (op.loop is np.multiply and (_is_text(left) or _is_text(right))):
        return call_numpy(op.function, (left, right), {})
    if _is_foreign(other):
        # Where both sides decline, Python would compare them by identity.
        is_for_numpy = op.loop in (np.equal, np.not_equal) or isinstance(other, _PYTHON_VALUES)
        return call_numpy(op.function, (left, right), {}) if is_for_numpy else NotImplemented
    result = _unless_objects(op.enqueue, left, right)
    return call_numpy(op.function, (left, right), {}) if result is NotImplemented else result


def _unless_objects(enqueue: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """No handle holds Python objects, so a library's call that takes or gives them is left to NumPy."""
    try:
        return enqueue(*args, **kwargs)
    except ObjectDtypeError:
        if is_called_by_library():
            return NotImplemented
        raise


def is_called_by_library() -> bool:
    """One that has taken a handle for an array cannot be told to convert it first, as a user can."""
    return is_installed(user_frame().f_code.co_filename)


def in_place_operator(op: Op, handle: HandleState, other: Any) -> Any:
    if has_own_arithmetic(type(other)):
        return call_numpy(op.function, (handle, other), {}, writes_first=True)
    # A Series is read as NumPy reads it here. Leaving it the operator would rebind the name and lose the write.
    if _is_foreign(other) and getattr(other, "__array_ufunc__", None) is None:
        return NotImplemented
    return op.enqueue(handle, other)


def _overrides(cls: type, protocol: str) -> bool:
    """Whether ``cls`` is another library's array, such as a Series, that decides for itself what a call gives."""
    if issubclass(cls, Array):
        return False
    if protocol == "__array_function__" and issubclass(cls, np.ndarray) and hasattr(cls, "mask"):
        return is_called_by_library()  # most of NumPy's functions would drop the mask, so a user is refused
    return _keeps_its_type(cls) or (hasattr(cls, protocol) and not issubclass(cls, np.ndarray))


def array_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    op = op_of_ufunc(ufunc)
    result: Any
    if op is None or any(_overrides(type(item), "__array_ufunc__") for item in inputs):
        result = NotImplemented
    elif method == "__call__":
        result = _unless_objects(_call_ufunc, op, inputs, dict(options))
    else:
        result = _unless_objects(OPS[getattr(np.ufunc, method)].enqueue, ufunc, *inputs, **options)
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
    result = NotImplemented if op is None else _unless_objects(call_keeping_views, op, args, kwargs)
    return call_numpy(function, args, kwargs) if result is NotImplemented else result


def array_namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in _API_VERSIONS:
        raise ValueError(f"version {api_version!r} of the Array API standard is not one of {', '.join(_API_VERSIONS)}")
    return importlib.import_module("asyncexec.array_api")  # by name: it is built on handles, and loaded on first use
