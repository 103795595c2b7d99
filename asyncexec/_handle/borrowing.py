"""``borrow``: letting code that knows only NumPy write into a handle."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._array.lazy_views import storages_of
from .._array.storage import Storage
from .._devices.buffers import copy_with_strides
from .._runtime.call_lock import CALL_LOCK
from .._runtime.suspend import await_on, block_on, refuse_if_strict
from .._runtime.waits import on_host
from .._scheduler.node import Value
from .handle import Handle


class Borrowing:
    """It lends a copy and writes that back, so that nothing which reads an earlier value need be waited for."""

    def __init__(self, handle: Handle) -> None:
        if not isinstance(handle, Handle):
            raise TypeError(f"borrow() takes a handle, not {type(handle).__name__}")
        self._handle = handle
        self._storages: list[Storage] = []

    def _take(self) -> Value:
        with CALL_LOCK:
            if self._handle._is_scalar():
                raise TypeError("borrow() takes an array, and a scalar cannot change")
            value, path = self._handle._current(), self._handle._as_path()
            if not path.writable:
                raise ValueError("borrow() is given a read-only view")
            self._storages = storages_of(path.lineage())
            for storage in self._storages:
                storage.lend()
            return value

    def _give_back(self) -> None:
        with CALL_LOCK:
            while self._storages:
                self._storages.pop().borrowed = False

    def _lend(self, array: NDArray[Any]) -> NDArray[Any]:
        self._array = copy_with_strides(array) if array.flags.forc else np.array(array, order="K")
        return self._array

    def __enter__(self) -> NDArray[Any]:
        refuse_if_strict()
        value = self._take()
        try:
            return self._lend(block_on(on_host(value), None))
        except BaseException:
            self._give_back()
            raise

    async def __aenter__(self) -> NDArray[Any]:
        value = self._take()
        try:
            return self._lend(await await_on(on_host(value)))
        except BaseException:
            self._give_back()
            raise

    def __exit__(self, *error: object) -> None:
        self._give_back()
        array = self.__dict__.pop("_array")
        self._handle[...] = array

    async def __aexit__(self, *error: object) -> None:
        self.__exit__()


def borrow(h: Handle) -> Borrowing:
    """A context manager, plain and async. It waits for ``h``, and gives a writable NumPy array.

    The array's contents are ``h``'s value when the block ends, even by an exception. Meanwhile ``h`` cannot be used.
    """
    return Borrowing(h)
