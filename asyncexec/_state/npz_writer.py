"""Writing an .npz file so that its path always names a whole file."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import CheckpointError
from .._base.files import is_special, replace_file
from .background import PIECE_BYTES, Poll


class _PollingStream:
    def __init__(self, stream: IO[bytes], poll: Poll) -> None:
        self._stream, self._poll = stream, poll

    def write(self, data: bytes | memoryview) -> int:
        self._poll()
        return self._stream.write(data)


def write_arrays(
    path: str, arrays: Mapping[str, NDArray[Any]], publish: Callable[[str, str], None], poll: Poll
) -> None:
    """Write a temporary file beside ``path``, and have ``publish(temporary, target)`` put it in place."""

    def rename(temporary: str, target: str) -> None:
        poll()
        publish(temporary, target)

    if is_special(path):
        raise CheckpointError(f"cannot save to {path!r}: it exists, and is not a regular file")
    replace_file(path, lambda file: _write_archive(file, arrays, poll), rename)


def _write_archive(file: IO[bytes], arrays: Mapping[str, NDArray[Any]], poll: Poll) -> None:
    # Not np.savez, which takes the names as keywords, and so refuses "file" and "allow_pickle".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            info = zipfile.ZipInfo()
            # np.load looks for a name as it is before it adds the suffix, so the usual entry for "a" would hide the
            # variable "a.npy". It reads an entry without a suffix just as well.
            suffix = "" if f"{name}.npy" in arrays else ".npy"
            info.filename = name + suffix  # on Windows the constructor would turn backslashes into slashes
            with archive.open(info, "w", force_zip64=True) as entry:
                _write_entry(_PollingStream(entry, poll), array)


def _write_entry(stream: _PollingStream, array: NDArray[Any]) -> None:
    if array.nbytes <= PIECE_BYTES or not array.flags.forc or array.dtype.kind == "V":
        np.lib.format.write_array(stream, array, allow_pickle=False)
        return
    # write_array copies 16 MiB at a time with the GIL held, which an event loop would feel.
    np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
    memory = array.ravel("K").view(np.uint8).data
    for start in range(0, array.nbytes, PIECE_BYTES):
        stream.write(memory[start : start + PIECE_BYTES])
