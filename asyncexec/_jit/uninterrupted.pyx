# cython: binding=False
"""What must not be interrupted by a garbage collection, whose finalisers can let another thread run.

Python 3.11 collects at any allocation. It crashes if a frame ends while another thread makes an object for it, and it
raises SystemError if two threads build syntax trees at once. So the collector is off meanwhile. No other thread can
tell, since compiled code keeps the interpreter lock.
"""

import sys


cdef extern from "Python.h":
    int PyGC_Disable()
    int PyGC_Enable()


def call_uninterrupted(function, *arguments):
    cdef bint was_enabled = PyGC_Disable()
    try:
        return function(*arguments)
    finally:
        if was_enabled:
            PyGC_Enable()


def _read_stacks(int most_frames):
    cdef list stacks = [], stack
    for frame in sys._current_frames().values():
        stack = []
        while frame is not None and len(stack) < most_frames:
            stack.append((frame.f_code, frame.f_lineno, frame.f_lasti, frame.f_globals))
            frame = frame.f_back
        stacks.append(stack)
    return stacks


def read_stacks(most_frames):
    return call_uninterrupted(_read_stacks, most_frames)


def _read_own_stack(int most_frames):
    cdef list stack = []
    frame = sys._getframe()
    while frame is not None and len(stack) < most_frames:
        stack.append((id(frame.f_code), frame.f_lineno))
        frame = frame.f_back
    return stack


def read_own_stack(most_frames):
    """The id of the code and the line of each of this thread's frames, the innermost first."""
    return call_uninterrupted(_read_own_stack, most_frames)
