"""Giving a handle's data to other libraries, and telling users where that would be wrong in silence."""

from __future__ import annotations

import contextlib
import opcode
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._array.state import HandleState
from .._base.call_site import Site, user_frame, user_site, warn_at
from .._base.ndarrays import is_plain, lease

_LOST_WRITE = (
    "something wrote to a copy that np.asarray() made of a handle, and the handle did not change. To write into the "
    "handle, pass the array that `with ae.borrow(h) as array:` gives. To work on a copy, ask for one with np.array(h)."
)
_IDENTITY_HASH = (
    "a scalar handle is hashed by its identity, not by its value, so no lookup by value finds it. Use h.item() for a "
    "dict key or a member of a set."
)
_STORE_SUBSCR = opcode.opmap["STORE_SUBSCR"]
# They keep what they wait for in sets.
_WAITING_LIBRARIES = frozenset({"asyncio", "anyio", "trio", "concurrent", "weakref", "_weakrefset"})


class _Copy(weakref.ref[Any]):
    """Outlives a copy that was given out, and keeps its memory to compare."""

    __slots__ = ("buffer", "handle", "site", "version")

    buffer: NDArray[Any]
    handle: weakref.ref[HandleState]
    site: Site
    version: int


_copies: dict[int, _Copy] = {}


def is_for_assignment() -> bool:
    """Whether NumPy asks for a copy to do ``array[key] = handle``, after which nothing can write to it."""
    frame = user_frame()
    return frame.f_code.co_code[frame.f_lasti] == _STORE_SUBSCR


def watched(array: NDArray[Any], handle: HandleState, version: int) -> NDArray[Any]:
    """``array`` is a fresh copy of that version of the handle. A write to it is reported when it is freed."""
    if not is_plain(array):
        return array
    given = lease(array)
    copy = _Copy(given, _compare)
    copy.buffer, copy.handle, copy.version, copy.site = array, weakref.ref(handle), version, user_site()
    _copies[id(copy)] = copy
    return given


def _compare(copy: Any) -> None:
    if _copies.pop(id(copy), None) is None:
        return  # a Ctrl-C cut its making short
    handle = copy.handle()
    if handle is None or handle._version() != copy.version:
        return
    data = handle._ready()
    if data is None:
        data = handle._computed_on_host()
    if data is None or data.shape != copy.buffer.shape:
        return
    if not _have_same_bits(data, copy.buffer) and handle._version() == copy.version:
        warn_at(copy.site, _LOST_WRITE, UserWarning)


def _have_same_bits(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.nbytes <= 2**16 and first.dtype.char not in "gG":  # those have padding
        return first.tobytes() == second.tobytes()
    if first.itemsize <= 8:
        same = first.view(f"u{first.itemsize}") == second.view(f"u{first.itemsize}")
    else:
        same = (first == second) | ((first != first) & (second != second))
    return bool(np.logical_and.reduce(same, axis=None))  # all() and array_equal are Python: see the .pxd


def warn_of_identity_hash() -> None:
    if user_frame().f_globals.get("__name__", "").partition(".")[0] not in _WAITING_LIBRARIES:
        warn_at(user_site(), _IDENTITY_HASH, UserWarning)


def capsule(array: NDArray[Any], copy: bool | None, **options: Any) -> Any:
    """For DLPack. Consumers such as PyTorch ignore the read-only flag, so they share memory only if they insist."""
    if copy is not False:
        return array.__dlpack__(copy=True, **options)
    if options["max_version"] is None or options["max_version"][0] < 1:
        with contextlib.suppress(ValueError):
            array.flags.writeable = True  # the old protocol has no read-only flag, and NumPy would refuse
    return array.__dlpack__(**options)
