cimport cython

from .._array.op cimport Op
from .._array.ready.functions cimport call
from .._array.state cimport HandleState
from .._base.ndarrays cimport elements
from .operators cimport Operators

cdef dict OPS
cdef object _ARRAY, _RESHAPE, _TRANSPOSE
cdef Op _RESHAPE_OP, _VIEW


cdef class Methods(Operators):
    pass


@cython.locals(op=Op)
cdef object _call(object function, object method, tuple args, object options)

@cython.locals(op=Op)
cdef object _method(object method, tuple args, object options)

cpdef object reshaped(HandleState handle, object shape)
