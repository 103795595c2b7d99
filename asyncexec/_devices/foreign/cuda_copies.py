"""Copies between the host and a GPU, on the current stream.

A GPU can copy only page-locked memory while it computes. So data passes through two pinned buffers: the host fills
or empties one while the other is on the bus.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import NDArray

_CHUNK_BYTES = 2**22


class _Chunk(NamedTuple):
    start: int
    host: NDArray[np.uint8]
    pinned: NDArray[np.uint8]
    copied: Any  # an event: the bus has finished with ``pinned``


def _chunks(array: NDArray[Any]) -> Iterator[_Chunk]:
    memory = array.view(np.uint8)
    stages = []
    for number, start in enumerate(range(0, memory.size, _CHUNK_BYTES)):
        host = memory[start : start + _CHUNK_BYTES]
        if number < 2:
            pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(host.size), np.uint8, host.size)
            stages.append((pinned, cupy.cuda.Event(disable_timing=True)))
        pinned, copied = stages[number % 2]
        yield _Chunk(start, host, pinned[: host.size], copied)


def to_device(flat: NDArray[Any]) -> Any:
    stream = cupy.cuda.get_current_stream()
    copy = cupy.empty(flat.size, flat.dtype)
    # Held to the end, so that no buffer goes back to the pool while it is on the bus.
    chunks = list(_chunks(flat))
    for chunk in chunks:
        chunk.copied.synchronize()
        chunk.pinned[:] = chunk.host
        (copy.data + chunk.start).copy_from_host_async(chunk.pinned.ctypes.data, chunk.host.size, stream)
        chunk.copied.record(stream)
    if chunks:
        chunks[-1].copied.synchronize()
    return copy


def to_host(flat: Any) -> NDArray[Any]:
    stream = cupy.cuda.get_current_stream()
    flat = cupy.ascontiguousarray(flat)
    array = np.empty(flat.size, flat.dtype)
    chunks = list(_chunks(array))
    for previous, chunk in zip([None, *chunks], [*chunks, None], strict=True):
        if chunk is not None:
            (flat.data + chunk.start).copy_to_host_async(chunk.pinned.ctypes.data, chunk.host.size, stream)
            chunk.copied.record(stream)
        if previous is not None:
            previous.copied.synchronize()
            previous.host[:] = previous.pinned
    return array
