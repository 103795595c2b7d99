# cython: binding=False
"""Reads the stacks of all threads at one moment.

Python 3.11 can start a garbage collection while it makes a frame object. A finaliser may then let the frame's own thread
run on, and the interpreter crashes on what is left of that frame. So the collector is off meanwhile. No other thread can
tell, since compiled code keeps the interpreter lock.
"""

import sys


cdef extern from "Python.h":
    int PyGC_Disable()
    int PyGC_Enable()


def read_stacks(int most_frames):
    cdef list stacks = [], stack
    cdef bint was_enabled = PyGC_Disable()
    try:
        for frame in sys._current_frames().values():
            stack = []
            while frame is not None and len(stack) < most_frames:
                stack.append((frame.f_code, frame.f_lineno, frame.f_lasti, frame.f_globals))
                frame = frame.f_back
            stacks.append(stack)
    finally:
        if was_enabled:
            PyGC_Enable()
    return stacks
