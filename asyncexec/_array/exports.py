"""A storage's buffer while code outside the library shares it, as after ``np.asarray(h)``."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.call_site import site_text, user_site
from .._base.errors import logger
from .._base.ndarrays import alias
from .._devices.buffers import copy_with_strides
from .._runtime.plan import ArrayType
from .._scheduler.node import Value
from .watches import note_snapshot

_LARGE_BYTES = 16 * 2**20


class Export:
    """It lives as long as any array, tensor or memoryview over the buffer does. The call lock guards it."""

    __slots__ = ("_given", "_has_logged", "buffer", "type")

    def __init__(self, buffer: NDArray[Any], array_type: ArrayType) -> None:
        self.buffer = buffer
        self.type = array_type
        self._given: Callable[[], NDArray[Any] | None] = lambda: None
        self._has_logged = False

    def is_alive(self) -> bool:
        return self._given() is not None

    def array(self) -> NDArray[Any]:
        """A new view of all of the buffer. Every view of that keeps the export alive."""
        given = self._given()
        if given is None:
            given = alias(self.buffer, True)
            self._given = weakref.ref(given)
        return given.view()

    def keep_alive(self) -> None:
        """For as long as its storage lives. Call while an array over it exists."""
        given = self._given()
        self._given = lambda: given

    def snapshot(self, view: Any, array_type: ArrayType, node_id: int) -> Value:
        """A value for a part of the buffer as it is now."""
        if view.nbytes >= _LARGE_BYTES and not self._has_logged:
            self._has_logged = True
            logger.warning(
                "%s copies %d MiB, as each op on this handle will while an array from np.asarray(), DLPack or borrow() "
                "shares its memory. Free that array, or use resolve() to read and np.array() to get a copy.",
                site_text(user_site()),
                view.nbytes // 2**20,
            )
        array_type.runtime.unheard_bytes += view.nbytes
        value = Value(node_id, array_type, _copy(np.asarray(view)))
        note_snapshot(value)
        return value


def _copy(view: NDArray[Any]) -> NDArray[Any]:
    """With the same strides, those of a broadcast too."""
    if 0 not in view.strides or not view.size:
        return copy_with_strides(view)
    once = view[tuple(slice(None if stride else 1) for stride in view.strides)]
    return np.broadcast_to(copy_with_strides(once.squeeze()).reshape(once.shape), view.shape)
