"""All that depends on another library's insides. ``tests/ecosystem/uses`` tells when one of them has changed.

Compiled code cannot be fooled by ``isinstance``. Where it would take a handle for something else, and give a wrong
result, whichever hook it happens to call puts that right or refuses.
"""

from __future__ import annotations

import opcode
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from .._base.call_site import user_frame
from .exports import shared_for_good

_OWN_PACKAGE = __name__.partition(".")[0] + "."
_OPCODES = dict(opcode.opmap)  # a frozendict from Python 3.15
_ARRAY_API_HELPERS = frozenset({"array_api_compat", "array_api_extra", "_array_api"})


def _caller() -> FrameType:
    """The innermost frame outside asyncexec, and outside ``isinstance`` for abstract classes."""
    frame = sys._getframe(0)
    while frame.f_back is not None and (_module(frame).startswith(_OWN_PACKAGE) or _module(frame) == "abc"):
        frame = frame.f_back
    return frame


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_running(frame: FrameType, instruction: str) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == _OPCODES[instruction]


# Scalars


def may_pass_for_scalar(handle: Any) -> bool:
    """Not to the helpers that SciPy and scikit-learn use for the Array API, to which a ``float`` is Python's own."""
    frame = _caller()
    if _is_lost_on_pandas(handle, frame):
        raise TypeError(_NOT_FOR_PANDAS)
    return _ARRAY_API_HELPERS.isdisjoint(_module(frame).split("."))


def check_conversion(handle: Any) -> None:
    """Before a scalar is converted to an array. ``pandas.isna`` does that to a list's entries, yet keeps them."""
    frame = _caller()
    if frame.f_code.co_name == "_isna" and _is_lost_on_pandas(handle, frame):
        raise TypeError(_NOT_FOR_PANDAS)


def may_hash_by_value(handle: Any) -> bool:
    """``asyncio.gather`` and ``as_completed`` hash what they are to wait for, which must not block their loop."""
    frame = _caller()
    if _is_lost_on_pandas(handle, frame):
        raise TypeError(_NOT_FOR_PANDAS)
    return _module(frame) != "asyncio.tasks"


def is_matching() -> bool:
    """Whether a sequence pattern asks for the length. Only a whole class can be exempt from those, not its scalars."""
    return _is_running(_caller(), "GET_LEN")


# NumPy


class NoDtype:
    """``__numpy_dtype__``. NumPy would take ``type(h[0])`` for the object dtype, and refuses on finding text here."""

    def __get__(self, handle: Any, owner: type | None = None) -> Any:
        return "the type of a handle is no dtype: use h.dtype" if handle is None else handle.dtype


def refuse_widening_for_text(handle: Any) -> None:
    """NumPy's formatters would widen the number through ``float``, and print digits that it does not have."""
    frame = _caller()
    if frame.f_code.co_name.startswith("format_float_") and _module(frame).startswith("numpy."):
        raise TypeError(f"{frame.f_code.co_name}() would take a {handle.dtype} handle for a float64: pass h.resolve()")


def swaps_for_shuffle(handle: Any, position: int, row: Any) -> bool:
    """Whether ``handle[position] = row``, for a row of its own, came from NumPy's ``shuffle`` and is now done.

    That swaps with ``x[i], x[j] = x[j], x[i]``, for ``i >= j``, which duplicates rows that are views. So the first
    assignment swaps the two, and the second does nothing.
    """
    frame = user_frame()
    if _is_running(frame, "STORE_SUBSCR"):
        return False
    names = {*frame.f_code.co_names, *frame.f_code.co_varnames}
    if "shuffle" not in names or names & {"setitem", "__setitem__"}:
        return False
    array, source = np.asarray(handle, copy=False), np.asarray(row, copy=False)
    target = array[position, ...]
    if (target.ctypes.data - source.ctypes.data) * array.strides[0] > 0:
        target[...], source[...] = source.copy(), target.copy()
    return True


def _array_interface(handle: Any) -> dict[str, Any]:
    """Only for those that have no other way. NumPy itself would prefer it to ``__array__``."""
    module = _module(_caller())
    if module == "PIL.Image":  # given strides, it asks for ``tobytes()`` in place of a buffer
        return {"shape": handle.shape, "typestr": handle.dtype.str, "strides": handle.strides}
    if module.startswith("numpy.ctypeslib") and _is_running(_caller(), "LOAD_ATTR"):
        return shared_for_good(handle).__array_interface__
    raise AttributeError("'Handle' object has no attribute '__array_interface__'")


# pandas

_NOT_FOR_PANDAS = "pandas cannot use a scalar handle here: pass h.item(), or whole array handles"
_PANDAS_INFERS = frozenset({"sanitize_array", "array", "convert", "map_array", "_cast_pointwise_result", "_isna"})


def _pandas_type(handle: Any) -> str:
    """pandas takes an object of this type for a wrapper, and calls its ``to_numpy``."""
    return "npy_extension"


def is_unwrapped_by_pandas() -> bool:
    """pandas then copies what it would copy of a NumPy array."""
    return _module(_caller()).startswith("pandas.")


def _is_lost_on_pandas(handle: Any, frame: FrameType) -> bool:
    """Whether its compiled code is about to take a scalar handle for a mere object, and not for a number or text."""
    module = _module(frame)
    if not module.startswith("pandas."):
        return False
    if frame.f_code.co_name in ("get_loc", "__contains__"):
        return module.startswith("pandas.core.indexes.")
    if frame.f_code.co_name == "infer_dtype_from_scalar":
        return frame.f_back is not None and frame.f_back.f_code.co_name == "__init__"
    # It is inside a container whose dtype is being inferred.
    if frame.f_code.co_name not in _PANDAS_INFERS:
        return False
    return frame.f_locals.get("data") is not handle and frame.f_locals.get("obj") is not handle


ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "__array_interface__": _array_interface,
    "_baseclass": lambda handle: np.ndarray,  # the type of a masked array's data, which would else be ``type(h)``
    "_typ": _pandas_type,
}
