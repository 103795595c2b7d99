"""Finding the user's line behind a call into the library, and warning at it."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from types import CodeType, FrameType
from typing import Any

import numpy as np

# A code object and an instruction offset. Finding the line takes a scan, so that waits until someone asks.
Site = tuple[CodeType, int]

_LIBRARY_FOLDERS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)

_is_library: dict[str, bool] = {}


def user_frame() -> FrameType:
    """The innermost frame outside asyncexec and NumPy. Compiled functions have none, so no depth would say which."""
    frame = sys._getframe(0)
    while _is_library_file(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def _is_library_file(filename: str) -> bool:
    answer = _is_library.get(filename)
    if answer is None:
        if len(_is_library) > 4096:
            _is_library.clear()
        answer = _is_library[filename] = filename.startswith(_LIBRARY_FOLDERS)
    return answer


def user_site() -> Site:
    frame = user_frame()
    return frame.f_code, frame.f_lasti


def file_and_line(site: Site) -> tuple[str, int]:
    code, offset = site
    lines = [line for start, end, line in code.co_lines() if start <= offset < end and line is not None]
    return code.co_filename, lines[0] if lines else code.co_firstlineno


def site_text(site: Site) -> str:
    filename, line = file_and_line(site)
    return f"{filename}:{line}"


def warn_at(site: Site, text: str, category: type[Warning]) -> None:
    """Warn as if from that line, so that filters by module and the rule of once for each line apply."""
    filename, line = file_and_line(site)
    names = _module_names(filename)
    registry = names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(text, category, filename, line, names.get("__name__", filename), registry)


@functools.lru_cache(maxsize=1024)
def _module_names(filename: str) -> dict[str, Any]:
    for module in list(sys.modules.values()):
        names: dict[str, Any] = getattr(module, "__dict__", {})
        if names.get("__file__") == filename:
            return names
    return {}
