"""Writing an .npz file so that its path always names a whole file."""

from __future__ import annotations

import contextlib
import os
import stat
import time
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import CheckpointError
from .background import PIECE_BYTES, Poll

# ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION: Windows replaces no file that a reader or a virus scanner has open.
_IN_USE = (5, 32)
_IN_USE_SECONDS = 2.0


class _PollingStream:
    def __init__(self, stream: IO[bytes], poll: Poll) -> None:
        self._stream, self._poll = stream, poll

    def write(self, data: bytes | memoryview) -> int:
        self._poll()
        return self._stream.write(data)


def write_arrays(
    path: str, arrays: Mapping[str, NDArray[Any]], publish: Callable[[str, Callable[[], None]], None], poll: Poll
) -> None:
    """Write a temporary file beside ``path``, and have ``publish(target, rename)`` put it in place."""
    target = os.path.realpath(path)  # a symbolic link stays one
    folder = os.path.dirname(target)
    permissions = _permissions_of(target)
    temporary = os.path.join(folder, f".asyncexec-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if permissions is not None:
                os.chmod(temporary, permissions)
            _write_archive(file, arrays, poll)
            file.flush()
            os.fsync(file.fileno())
        _once_not_in_use(lambda: publish(target, lambda: os.replace(temporary, target)), poll)
    except OSError as error:
        if error.errno is not None:
            error.filename = path  # the caller has never heard of the temporary file
        raise
    finally:
        with contextlib.suppress(OSError):
            os.chmod(temporary, stat.S_IREAD | stat.S_IWRITE)  # Windows removes no read-only file
        with contextlib.suppress(OSError):
            os.remove(temporary)
    _sync_folder(folder)


def _once_not_in_use(replace: Callable[[], None], poll: Poll) -> None:
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        poll()
        try:
            return replace()
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def _permissions_of(target: str) -> int | None:
    try:
        mode = os.stat(target).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise CheckpointError(f"cannot save to {target!r}: it exists, and is not a regular file")
    return stat.S_IMODE(mode)


def _write_archive(file: IO[bytes], arrays: Mapping[str, NDArray[Any]], poll: Poll) -> None:
    # Not np.savez, which takes the names as keywords, and so refuses "file" and "allow_pickle".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            info = zipfile.ZipInfo()
            info.filename = f"{name}.npy"  # on Windows the constructor would turn backslashes into slashes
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


def _sync_folder(folder: str) -> None:
    """Make the rename survive a power cut. Windows and some file systems cannot, and the file is whole anyway."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
