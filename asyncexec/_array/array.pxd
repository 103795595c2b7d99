cimport cython

from .._runtime.plan cimport ArrayType
from .._base.ndarrays cimport Unbuffered
from .._scheduler.node cimport Value


cdef class Array(Unbuffered):
    cdef object __weakref__

    cpdef Value _current(self)
    cpdef Value _operand(self)
    cpdef ArrayType _type(self)


@cython.locals(array=Array)
cpdef object operand(object obj, object beside)

cdef bint _holds_arrays(object obj, int depth) except -1
