# Compiled, these wrappers have no frames, so NumPy's warnings name the user's line and not theirs.
cimport cython

from .._array.op cimport Op
from .._array.ready.functions cimport call, call_ufunc
from .._array.state cimport HandleState


cdef class Ufunc:
    cdef dict __dict__
    cdef object __weakref__
    cdef Op _op
    cdef int _inputs
