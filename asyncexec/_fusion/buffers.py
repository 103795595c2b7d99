"""What is left of ``buffers.pyx`` uncompiled: only C can take a dead array's memory back, so nothing is pooled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

T = TypeVar("T")


class BufferPool:
    """Keeps up to ``limit`` bytes of dead arrays' memory for new ones. ``nbytes`` is how much it keeps now."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.large_allocations = 0

    @property
    def nbytes(self) -> int:
        return 0

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An ordinary array that owns its data."""
        return np.empty(shape, dtype)

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call it with NumPy's allocations, in the present context, coming from the pool."""
        return function(*args, **kwargs)

    def install(self) -> bool:
        """Make it NumPy's allocator in the present context, and give True, if NumPy's own is that now."""
        return False

    def uninstall(self) -> None:
        """A handler that the user has set meanwhile stays."""

    def clear(self) -> None:
        """Free what is kept, and keep nothing more until the next large allocation."""

    def give_back(self) -> None:
        """Like ``clear``, but the memory goes to the system, so the next arrays need fresh pages."""
