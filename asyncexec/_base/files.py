"""Replacing a file so that its path always names a whole one, whether the writer fails, is cancelled or is killed."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Callable
from typing import IO

# ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION: Windows replaces no file that a reader or a virus scanner has open.
_IN_USE = (5, 32)
_IN_USE_SECONDS = 2.0


def is_special(path: str) -> bool:
    """Whether the path names a folder, a pipe or a device, none of which can be replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def replace_file(
    path: str, write: Callable[[IO[bytes]], object], rename: Callable[[str, str], object] | None = None
) -> None:
    """Have ``write`` fill a temporary file beside ``path``, and ``rename(temporary, target)`` put that in place.

    Symbolic links and permissions are kept.
    """
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".asyncexec-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if os.path.lexists(target):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            write(file)
            file.flush()
            os.fsync(file.fileno())
        _once_not_in_use(lambda: (rename or os.replace)(temporary, target))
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


def _once_not_in_use(replace: Callable[[], object]) -> None:
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            replace()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def _sync_folder(folder: str) -> None:
    """Make the rename survive a power cut. Windows and some file systems cannot, and the file is whole anyway."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
