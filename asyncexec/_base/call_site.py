"""Finding the user's line behind a call into the library."""

from __future__ import annotations

import os
import sys
from types import CodeType, FrameType

import numpy as np

# A code object and an instruction offset. Finding the line takes a scan, so that waits until someone asks.
Site = tuple[CodeType, int]

_LIBRARY_FOLDERS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)


class _LibraryFiles(dict[str, bool]):
    def __missing__(self, filename: str) -> bool:
        if len(self) > 4096:
            self.clear()
        self[filename] = answer = filename.startswith(_LIBRARY_FOLDERS)
        return answer


_is_library = _LibraryFiles()


def user_frame(skip: int = 0) -> FrameType:
    """The innermost frame outside asyncexec and NumPy. The caller's, and ``skip`` more, are known to be inside."""
    frame = sys._getframe(skip + 2)
    while _is_library[frame.f_code.co_filename] and frame.f_back is not None:
        frame = frame.f_back
    return frame


def user_site(skip: int = 0) -> Site:
    frame = user_frame(skip + 1)
    return frame.f_code, frame.f_lasti


def file_and_line(site: Site) -> tuple[str, int]:
    code, offset = site
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line is not None)
    return code.co_filename, next(lines, code.co_firstlineno)


def site_text(site: Site) -> str:
    filename, line = file_and_line(site)
    return f"{filename}:{line}"
