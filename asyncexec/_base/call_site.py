"""Finding the user's line behind a call into the library, and warning at it."""

from __future__ import annotations

import os
import sys
from types import CodeType, FrameType
from typing import Any

import numpy as np

from .environment import Environment, current_environment, module_name

# A code object, an instruction offset, the module's globals, and what was in force there. Finding the line takes a
# scan, so that waits until someone asks. The first two identify the call.
Site = tuple[CodeType, int, dict[str, Any], Environment]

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
    return frame.f_code, frame.f_lasti, frame.f_globals, current_environment()


def file_and_line(site: Site) -> tuple[str, int]:
    code, offset = site[0], site[1]
    lines = [line for start, end, line in code.co_lines() if start <= offset < end and line is not None]
    return code.co_filename, lines[0] if lines else code.co_firstlineno


def site_text(site: Site) -> str:
    filename, line = file_and_line(site)
    return f"{filename}:{line}"


def warn_at(site: Site, warning: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn as that line would have, by the filters that were in force there."""
    filename, line = file_and_line(site)
    site[3].warn(warning if isinstance(warning, Warning) else category(warning), filename, line, site[2])


def is_error_at(site: Site, text: str, category: type[Warning]) -> bool:
    return site[3].action(text, category, module_name(site[2]), file_and_line(site)[1]) == "error"
