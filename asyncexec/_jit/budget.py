"""Making a twin takes milliseconds under the interpreter lock, so it gets only a small part of the program's time."""

from __future__ import annotations

import time
from collections.abc import Callable
from types import CodeType
from typing import Any

from .registry import Twin
from .source import text_length

_SHARE = 0.06  # of the time that twins have been seen to run
_ADVANCE = 0.004  # seconds, for the callees of a first call
_SECONDS_FOR_A_CHARACTER = 3e-7  # to parse and compile a file


class Budget:
    """Racing threads may lose a little of it, which does no harm."""

    def __init__(self, build: Callable[[CodeType, dict[str, Any], bool], Twin]) -> None:
        self.build = build
        self._seconds = _ADVANCE
        self._files: set[str] = set()  # whose parsing has been paid for

    def earn(self, seconds: float) -> None:
        self._seconds = min(self._seconds + _SHARE * seconds, 1)

    def note_twin(self, code: CodeType) -> None:
        self._files.add(code.co_filename)

    def twin_of(self, code: CodeType, namespace: dict[str, Any], wait: bool) -> Twin | None:
        """None if it cannot be afforded yet. The last one may leave a debt."""
        is_new_file = code.co_filename not in self._files
        if self._seconds <= (_SECONDS_FOR_A_CHARACTER * text_length(code, namespace) if is_new_file else 0):
            return None
        began = time.thread_time()
        twin = self.build(code, namespace, wait)
        self._seconds -= time.thread_time() - began
        return twin
