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


cdef list stack_from(object frame, int most_frames):
    cdef list stack = []
    while frame is not None and len(stack) < most_frames:
        stack.append((frame.f_code, frame.f_lineno, frame.f_lasti, frame.f_globals))
        frame = frame.f_back
    return stack


def _read_stacks(int most_frames):
    return [stack_from(frame, most_frames) for frame in sys._current_frames().values()]


def _read_own_stack(int most_frames):
    return stack_from(sys._getframe(), most_frames)


def read_stacks(most_frames):
    return call_uninterrupted(_read_stacks, most_frames)


def read_own_stack(most_frames):
    return call_uninterrupted(_read_own_stack, most_frames)
