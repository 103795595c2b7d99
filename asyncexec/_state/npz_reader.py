"""Reading an .npz file that may be damaged. The variables, never the file, decide how much is read and allocated."""

from __future__ import annotations

import contextlib
import io
import math
import os
import stat
import zipfile
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import DType, Shape, describe
from .._base.errors import CheckpointError
from .background import PIECE_BYTES, Poll

_HEADER_BYTES = 10_000  # NumPy's own limit, to which the text of a structured dtype is added

# zipfile reads and parses a file's whole directory at once. It may list this much more than the variables need.
_SPARE_ENTRIES = 100_000
_SPARE_DIRECTORY_BYTES = 16 * 2**20
_BYTES_PER_ENTRY = 128  # besides its name
_ENTRY_SIGNATURE = b"PK\x01\x02"


class _BoundedFile(io.BufferedReader):
    """While ``limits`` is set, no read gives more bytes, or more entries of a directory, than those."""

    limits: tuple[int, int] | None = None

    def read(self, size: int | None = -1, /) -> bytes:
        if self.limits is None:
            return super().read(size)
        most_bytes, most_entries = self.limits
        if size is not None and size > most_bytes:
            raise ValueError(f"its directory claims {size:,} bytes, and the limit is {most_bytes:,}")
        data = super().read(size)
        if data.count(_ENTRY_SIGNATURE) > most_entries:
            raise ValueError(f"it has over {most_entries:,} entries")
        return data


class _Entry(NamedTuple):
    info: zipfile.ZipInfo
    header_bytes: int
    dtype: DType
    fortran_order: bool


def read_arrays(path: str, specs: Mapping[str, tuple[Shape, DType]], poll: Poll) -> dict[str, NDArray[Any]]:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise CheckpointError(f"cannot restore from {path!r}: it is not a regular file")
    with _BoundedFile(io.FileIO(path)) as file:
        needed_bytes = sum(_BYTES_PER_ENTRY + len(name.encode()) for name in specs)
        file.limits = needed_bytes + _SPARE_DIRECTORY_BYTES, len(specs) + _SPARE_ENTRIES
        with _refusing(f"cannot restore from {path!r}, which is damaged or is no .npz file"):
            archive = zipfile.ZipFile(file)
        file.limits = None
        infos = _entries_by_name(archive)
        _check_names(path, infos, specs)
        entries, arrays = {}, {}
        # Every header before any data, so that a mismatch is found at once however large the file is.
        for name, spec in specs.items():
            with _refusing(f"cannot restore {name!r} from {path!r}"):
                entries[name] = _checked_entry(archive, infos[name], *spec)
        for name, (shape, dtype) in specs.items():
            with _refusing(f"cannot restore {name!r} from {path!r}, which is damaged"):
                arrays[name] = _read_data(archive, entries[name], shape, poll).astype(dtype, copy=False)
    return arrays


@contextlib.contextmanager
def _refusing(what: str) -> Iterator[None]:
    # Damage reaches zipfile, zlib and the header's parser as a dozen types of error, OSError among them.
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise CheckpointError(f"{what}: {str(error)[:300] or type(error).__name__}") from error


def _entries_by_name(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    # The original names, since on Windows zipfile turns backslashes into slashes.
    infos = {info.orig_filename: info for info in archive.infolist()}
    usual = {entry.removesuffix(".npy"): info for entry, info in infos.items() if entry.endswith(".npy")}
    return {entry: info for entry, info in infos.items() if f"{entry}.npy" in usual} | usual


def _check_names(path: str, held: Collection[str], names: Mapping[str, Any]) -> None:
    if missing := [name for name in names if name not in held]:
        raise CheckpointError(
            f"cannot restore {_listed(missing)} from {path!r}, which holds only: {_listed(sorted(held)) or 'nothing'}"
        )


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:200]) for name in names[:10]) + (", ..." if len(names) > 10 else "")


def _checked_entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo, shape: Shape, dtype: DType) -> _Entry:
    # zipfile puts no bound on how far one read of the other methods expands.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in a way that NumPy never writes")
    with archive.open(info) as stream:
        found_shape, fortran_order, found = _read_header(stream, _HEADER_BYTES + 4 * len(repr(dtype)))
        header_bytes = stream.tell()
    if found.hasobject:
        raise ValueError("it is a pickle, which could run any code and is never loaded")
    if found_shape != shape or found.newbyteorder("=") != dtype.newbyteorder("="):
        raise ValueError(f"the file has {describe(found_shape, found)}, but the variable is {describe(shape, dtype)}")
    held, needed = info.file_size - header_bytes, math.prod(shape) * dtype.itemsize
    if held != needed:
        raise ValueError(f"it is damaged: it has {held} bytes of data, and {describe(shape, dtype)} takes {needed}")
    return _Entry(info, header_bytes, found, fortran_order)


def _read_header(stream: IO[bytes], limit: int) -> tuple[Shape, bool, DType]:
    version = np.lib.format.read_magic(stream)
    if version not in ((1, 0), (2, 0), (3, 0)):
        raise ValueError(f"it is in the unknown .npy format {version[0]}.{version[1]}")
    length = int.from_bytes(stream.read(2 if version == (1, 0) else 4), "little")
    if length > limit:  # NumPy checks this only after it has read that much
        raise ValueError(f"it is damaged: its header claims to be {length} bytes long")
    text = stream.read(length)
    if version == (3, 0):
        # NumPy has no public reader for this format, which differs from 2.0 only in being UTF-8.
        text = text.decode().encode("latin1", "backslashreplace")
    header = io.BytesIO(len(text).to_bytes(4, "little") + text)
    try:
        return np.lib.format.read_array_header_2_0(header, max_header_size=len(text))
    except MemoryError:  # how Python's parser reports deep nesting
        raise ValueError("it is damaged: its header cannot be parsed") from None


def _read_data(archive: zipfile.ZipFile, entry: _Entry, shape: Shape, poll: Poll) -> NDArray[Any]:
    memory = np.empty(entry.info.file_size - entry.header_bytes, np.uint8)
    with archive.open(entry.info) as stream:
        stream.read(entry.header_bytes)
        for start in range(0, memory.size, PIECE_BYTES):  # zipfile tests the checksum with the last piece
            poll()
            piece = memory[start : start + PIECE_BYTES]
            data = stream.read(piece.size)
            if len(data) < piece.size:
                raise EOFError("its data end early")
            piece[:] = np.frombuffer(data, np.uint8)
    return np.ndarray(shape, entry.dtype, memory, order="F" if entry.fortran_order else "C")
