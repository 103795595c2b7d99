"""Raising an exception at each point in turn at which a signal handler could raise it.

    for point in each_point(KeyboardInterrupt):
        total = ae.asarray(np.zeros(4))
        with point:
            total += 1
        assert total.tolist() in ([0] * 4, [1] * 4)

Python runs a signal handler when a function begins, when a generator resumes, and after a call of a built-in function,
so those are the points. Compiled modules have none of their own, and an uncompiled run therefore has many more. The
block may await. Only its own thread is interrupted, and never inside an event loop, ``threading`` or ``logging``, none
of which promises to survive that. Nor inside ``dis``, which has thousands of points that are all alike.
"""

import dis
import itertools
import sys

import pytest

_RESUME = dis.opmap["RESUME"]
_SPARED = {"asyncio", "trio", "anyio", "threading", "logging", "dis", "importlib", "_frozen_importlib", __name__}


class Interrupted(Exception):
    """An ordinary exception, such as the handler of an alarm raises."""


both_kinds = pytest.mark.parametrize("error_type", [KeyboardInterrupt, Interrupted])


class Point:
    """A context manager that raises at its block's ``number``-th point, and fails if the block swallows that."""

    def __init__(self, error_type, number):
        self.where = None  # the function and line at which it raised, if the block got that far
        self._error_type, self._left = error_type, number
        self._is_ignored = False

    def __enter__(self):
        self._frame, self._hook = sys._getframe(1), sys.unraisablehook
        sys.unraisablehook = self._note_unraisable
        sys.setprofile(self._visit)
        return self

    def __exit__(self, error_type, error, traceback):
        sys.setprofile(None)
        sys.unraisablehook, self._frame = self._hook, None
        if self._is_own(error):
            return True
        if error is None and self.where is not None and not self._is_ignored:
            pytest.fail(f"{self._error_type.__name__} was swallowed. It was raised in {self.where}.")
        if error is not None and self.where is not None:
            error.add_note(f"{self._error_type.__name__} had been raised in {self.where}.")
        return False

    def __repr__(self):
        return f"<interruption in {self.where}>"

    def _is_own(self, error):
        return type(error) is self._error_type and error.args == (self.where,)

    def _note_unraisable(self, report):
        if self._is_own(report.exc_value):  # Python itself ignores an exception in a finaliser
            self._is_ignored = True
        else:
            self._hook(report)

    def _visit(self, frame, event, argument):
        if not (event == "c_return" or (event == "call" and _checks_signals(frame))) or self._is_spared(frame):
            return
        self._left -= 1
        if self._left < 0:
            self.where = f"{frame.f_code.co_qualname} ({frame.f_code.co_filename}:{frame.f_lineno})"
            raise self._error_type(self.where)  # which also removes this hook

    def _is_spared(self, frame):
        while frame is not None and frame is not self._frame:
            module = frame.f_globals.get("__name__") or ""
            if module in _SPARED or module.partition(".")[0] in _SPARED:
                return True
            if module.partition(".")[0] == "asyncexec":
                return False
            frame = frame.f_back
        return frame is None


def _checks_signals(frame):
    """False where a generator is thrown into, or goes on inside a ``yield from`` or an ``await``."""
    opcode, argument = frame.f_code.co_code[frame.f_lasti :][:2]
    return opcode == _RESUME and argument & 3 < 2


def each_point(error_type, most=5000):
    """Points for the first place, the second and so on, until a block has ended before its own came up."""
    for number in itertools.count():
        assert number < most, "the block has too many points"
        point = Point(error_type, number)
        yield point
        if point.where is None:
            return
