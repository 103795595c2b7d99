"""``h.flat``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._ops.families.in_place import set_flat


class Flat:
    """``h.flat``: the elements in C order, to iterate over, index and assign to."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle[...] if handle._is_scalar() else handle

    def __len__(self) -> int:
        return int(self._handle.size)

    def __iter__(self) -> Iterator[Any]:
        handle = self._handle
        return (handle[position] for position in np.ndindex(handle.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        flat = self._handle.ravel()
        # As in NumPy, a copy that was not asked for is read-only.
        return flat.__array__(dtype, copy) if copy or self._handle.flags.c_contiguous else flat.resolve()

    def copy(self) -> Any:
        return self._handle.flatten()

    def __eq__(self, other: object) -> Any:
        return self._handle.ravel() == other

    def __ne__(self, other: object) -> Any:
        return self._handle.ravel() != other

    def __lt__(self, other: Any) -> Any:
        return self._handle.ravel() < other

    def __le__(self, other: Any) -> Any:
        return self._handle.ravel() <= other

    def __gt__(self, other: Any) -> Any:
        return self._handle.ravel() > other

    def __ge__(self, other: Any) -> Any:
        return self._handle.ravel() >= other

    def __getitem__(self, key: Any) -> Any:
        return self._handle.ravel()[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        set_flat(self._handle, key, value)
