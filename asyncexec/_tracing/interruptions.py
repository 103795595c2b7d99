"""Telling traced code from the finalisers and signal handlers that interrupt it, and so inherit its scope."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import functools
import inspect
import signal
import sys
from types import CodeType, FrameType
from typing import Any

from .._runtime.collector import is_collecting

_SIGNALS = tuple(map(int, signal.valid_signals()))


class Interruptions:
    """Of the code that ``entry`` calls."""

    def __init__(self, entry: FrameType) -> None:
        self.entry = entry
        self._was_collecting = is_collecting()
        # ``signal.getsignal`` makes an enum of each answer, which would take longer than the rest of a small call.
        handlers = filter(callable, map(_signal.getsignal, _SIGNALS))
        self._handlers = {id(code): code for code in map(_code_of, handlers) if code is not None}

    def is_inside_one(self) -> bool:
        if is_collecting() and not self._was_collecting:
            return True
        frame = sys._getframe(0) if self._handlers else None
        while frame is not None and frame is not self.entry:
            if id(frame.f_code) in self._handlers and _is_given_its_caller(frame):
                return True
            frame = frame.f_back
        return False


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def _is_given_its_caller(frame: FrameType) -> bool:
    """As a signal handler is. Traced code may call the same function, or another that has the same decorator."""
    names, rest, _, values = inspect.getargvalues(frame)
    arguments = [*map(values.get, names), *(values.get(rest, ()) if rest else ())]
    # A handler may have deleted the arguments that it does not use.
    return any(argument is frame.f_back for argument in arguments) or not all(name in values for name in names)
