"""``borrow``: letting code that knows only NumPy write into a handle, wherever its memory is."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._array.sharing import is_in_host_memory, shared_memory
from .._array.storage import Storage
from .._devices.buffers import copy_with_strides
from .._runtime.call_lock import CALL_LOCK
from .._runtime.suspend import Steps, await_on, block_on
from .._runtime.waits import on_host
from .handle import Handle


class Borrowing:
    """On the host it lends the handle's own memory. From a device it lends a copy, and writes that back."""

    def __init__(self, handle: Handle) -> None:
        if not isinstance(handle, Handle):
            raise TypeError(f"borrow() takes a handle, not {type(handle).__name__}")
        self._handle = handle
        self._storages: list[Storage] = []
        self._copy: NDArray[Any] | None = None

    def _lend(self) -> Steps[NDArray[Any]]:
        handle = self._handle
        with CALL_LOCK:
            if handle._is_scalar():
                raise TypeError("borrow() takes an array, and a scalar cannot change")
            if not handle._as_path().writable:
                raise ValueError("borrow() is given a read-only view")
        if is_in_host_memory(handle):
            array: NDArray[Any] = yield from shared_memory(handle)
            self._reserve()
            return array
        with CALL_LOCK:
            value = handle._current()
            self._reserve()
        array = yield from on_host(value)
        self._copy = copy_with_strides(array) if array.flags.forc else np.array(array, order="K")
        return self._copy

    def _reserve(self) -> None:
        with CALL_LOCK:
            for storage in self._handle._storages():
                storage.pending_value()  # raises if another block has it
                self._storages.append(storage)
                storage.lend()

    def _give_back(self) -> None:
        with CALL_LOCK:
            while self._storages:
                self._storages.pop().take_back()

    def __enter__(self) -> NDArray[Any]:
        self._handle._look()
        try:
            return block_on(self._lend(), None)
        except BaseException:
            self._give_back()
            raise

    async def __aenter__(self) -> NDArray[Any]:
        try:
            return await await_on(self._lend())
        except BaseException:
            self._give_back()
            raise

    def __exit__(self, *error: object) -> None:
        self._give_back()
        copy, self._copy = self._copy, None
        if copy is not None:
            self._handle[...] = copy

    async def __aexit__(self, *error: object) -> None:
        self.__exit__()


def borrow(h: Handle) -> Borrowing:
    """Lend a handle's contents as a writable NumPy array, under ``with`` or ``async with``.

    Entering the block waits for ``h``. When the block ends, even by an exception, ``h`` has the array's contents.
    Meanwhile any use of ``h``, or of a view of the same array, raises ``RuntimeError``.

    On the host the array is what ``np.asarray(h)`` gives, so it shares the handle's memory for as long as it lives. For
    a handle in a device's memory it is a copy, which is written back.

    Args:
        h: An array handle that can be written.

    Raises:
        TypeError: ``h`` is no handle, or is a scalar.
        ValueError: ``h`` is a read-only view.
    """
    return Borrowing(h)
