"""Scratch memory for blocks, kept between runs because fresh pages cost more than the arithmetic on them."""

from __future__ import annotations

import math
import threading

import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import DType, Shape

# A worker that has had nothing to do for this long gives its scratch back.
IDLE_SECONDS = 1.0
_MAX_KEPT_BYTES = 8 * 2**20
_CACHE_LINE = 64


class _Scratch(threading.local):
    """One piece of memory for each worker, which a run carves into its buffers."""

    memory: NDArray[np.uint8] | None = None

    def carve(self, specs: list[tuple[Shape, DType]]) -> list[NDArray[np.generic]]:
        """Buffers that are valid until this thread's next call."""
        # Whole cache lines, so that no vector load straddles two.
        sizes = [-(-math.prod(shape) * dtype.itemsize // _CACHE_LINE) * _CACHE_LINE for shape, dtype in specs]
        needed = sum(sizes) + _CACHE_LINE
        memory = self.memory
        if memory is None or len(memory) < needed:
            memory = np.empty(needed, np.uint8)
            if needed <= _MAX_KEPT_BYTES:
                self.memory = memory
        offset = -memory.__array_interface__["data"][0] % _CACHE_LINE
        buffers = []
        for (shape, dtype), size in zip(specs, sizes, strict=True):
            buffers.append(np.ndarray(shape, dtype, memory, offset))
            offset += size
        return buffers


scratch = _Scratch()
