"""The few things done to NumPy arrays that are much quicker in C. Where it is compiled, ndarrays.pyx stands in."""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .numpy_warnings import call_for_user

COMPILED = False

_PLAIN_DTYPES = frozenset(map(np.dtype, "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]))
_NUMBER_TYPES = frozenset(dtype.type for dtype in _PLAIN_DTYPES) | {np.longlong, np.ulonglong}


class Lease:
    """The base of the one array through which a buffer is given out.

    Every view of that array keeps it alive, and no view of ``buffer`` does. So its life tells whether the buffer is
    in anyone's hands but those of its own handles.
    """

    __slots__ = ("__array_interface__", "buffer")

    __array_interface__: dict[str, Any]
    buffer: NDArray[Any]


class Unbuffered:
    """Refuses the buffer protocol. Else ``bytearray`` and its like would iterate, and give other bytes."""

    __slots__ = ()

    def __buffer__(self, flags: int) -> memoryview:  # from Python 3.12
        raise TypeError(f"a {type(self).__name__} is no bytes-like object: pass np.asarray() of it")


class _Memory:
    __slots__ = ("__array_interface__", "__weakref__", "base")

    def __init__(self, interface: dict[str, Any], base: Any) -> None:
        self.__array_interface__ = interface
        self.base = base


def match_as_sequence(cls: type) -> None:
    """Let its instances match sequence patterns, without making it a ``collections.abc.Sequence``."""
    abc.ABCMeta("Matching", (), {"__abc_tpflags__": 1 << 5}).register(cls)


def lease(buffer: NDArray[Any]) -> NDArray[Any]:
    """An array over all of a plain ``buffer``, whose base is a Lease."""
    owner = Lease()
    owner.buffer, owner.__array_interface__ = buffer, buffer.__array_interface__
    array = np.asarray(owner)
    if array.dtype is not buffer.dtype:  # the interface knows no long long from a long
        array = np.asarray(owner, buffer.dtype)
    return array


def leased_buffer(array: Any) -> Any:
    """The buffer of an array that ``lease`` made, else None."""
    owner = array.base
    return owner.buffer if type(owner) is Lease else None


def rebase(view: NDArray[Any], old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    """What ``view`` is to ``old``, the result is to ``new``, which is laid out as ``old`` is."""
    interface = view.__array_interface__
    address, is_read_only = interface["data"]
    address += new.__array_interface__["data"][0] - old.__array_interface__["data"][0]
    interface.update(data=(address, is_read_only), strides=view.strides)
    return np.asarray(_Memory(interface, new)).view(view.dtype)


class _Link(np.ndarray[Any, Any]):
    """NumPy shortens a chain of bases, but not across two links of another type."""


def alias(array: NDArray[Any], writable: bool) -> NDArray[Any]:
    """An array over the same memory whose base is no array. So its views keep it alive, and its flag cannot be set."""
    if array.dtype.hasobject:  # StringDType, which the interface cannot describe
        linked = (array if writable else array.copy(order="K")).view(_Link).view().view(np.ndarray)
        linked.setflags(write=writable)
        return linked
    interface = array.__array_interface__
    interface["data"] = interface["data"][0], not writable
    made = np.asarray(_Memory(interface, array))
    return made if made.dtype is array.dtype else made.view(_Link).view().view(array.dtype, np.ndarray)


def is_plain(item: Any) -> bool:
    """Whether it is an ndarray of booleans or numbers, in the machine's byte order."""
    return type(item) is np.ndarray and item.dtype in _PLAIN_DTYPES


def is_number(item: Any) -> bool:
    """Whether it is a NumPy scalar of such a dtype."""
    return type(item) in _NUMBER_TYPES


def is_writable(array: NDArray[Any]) -> bool:
    return array.flags.writeable


def is_stretched(array: NDArray[Any]) -> bool:
    """Whether some of its elements are one, as after broadcasting, so that a copy would have other strides."""
    return not array.flags.forc and 0 in array.strides


def is_same_view(first: NDArray[Any], second: NDArray[Any]) -> bool:
    one, other = first.__array_interface__, second.__array_interface__
    return one["data"][0] == other["data"][0] and {**one, "data": 0} == {**other, "data": 0}


def may_overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether the ranges of their addresses meet."""
    return bool(np.may_share_memory(first, second))


def is_row_major(item: Any) -> bool:
    """Whether its axes are in C order, apart from those along which it is constant. Scalars are."""
    if type(item) is not np.ndarray:
        return True
    strides = [stride for stride, length in zip(item.strides, item.shape, strict=True) if length > 1 and stride]
    return all(outer > inner for outer, inner in zip(strides, [*strides[1:], 0], strict=False))


def length(array: NDArray[Any], axis: int) -> int:
    return int(array.shape[axis])


def elements(item: Any) -> int:
    """The size of an ndarray. All else counts as one element."""
    return item.size if type(item) is np.ndarray else 1


def rank(item: Any) -> int:
    return item.ndim if type(item) is np.ndarray else 0


def last_length(item: Any) -> int:
    return int(item.shape[-1]) if type(item) is np.ndarray and item.ndim else 1


def broadcast_elements(first: Any, second: Any) -> int:
    """The size of the two broadcast together, if they can be."""
    if type(first) is not np.ndarray:
        return second.size if type(second) is np.ndarray else 1
    if type(second) is not np.ndarray or first.shape == second.shape:
        return first.size
    longer, shorter = (first.shape, second.shape) if first.ndim > second.ndim else (second.shape, first.shape)
    extra = len(longer) - len(shorter)
    return int(math.prod(longer[:extra]) * math.prod(map(max, longer[extra:], shorter)))


def is_inexact(item: Any) -> bool:
    """Whether it is an ndarray of a dtype that BLAS takes."""
    return type(item) is np.ndarray and item.dtype.char in "fdFD"


def call_one(function: Callable[..., Any], first: Any) -> Any:
    """Call NumPy so that its floating-point warnings name the user's line, as they do by themselves from C."""
    return call_for_user(function, (first,), None)


def call_two(function: Callable[..., Any], first: Any, second: Any) -> Any:
    return call_for_user(function, (first, second), None)


def call_with(function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any] | None) -> Any:
    return call_for_user(functools.partial(function, **options) if options else function, args, None)


def float_kind(item: Any) -> int:
    """0 for float64, 1 for float32, 2 for a Python float, 3 for a Python int that one holds exactly, and else -1."""
    if type(item) is float or type(item) is int:
        return 2 if type(item) is float else 3 if abs(item) <= 2**53 else -1
    return "df".find(item.dtype.char) if is_plain(item) or is_number(item) else -1


def broadcasts_to(item: Any, shape: tuple[int, ...]) -> bool:
    own = item.shape if type(item) is np.ndarray else ()
    pairs = zip(reversed(own), reversed(shape), strict=False)
    return len(own) <= len(shape) and all(length in (1, wanted) for length, wanted in pairs)


def item_at(array: NDArray[Any], key: Any) -> Any:
    """Compiled, this and the next do the commonest keys themselves, which makes up for the cost of a handle."""
    return array[key]


def set_at(array: NDArray[Any], key: Any, value: Any) -> None:
    call_for_user(np.ndarray.__setitem__, (array, key, value), None)
