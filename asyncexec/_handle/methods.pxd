cimport cython

from .._array.op cimport Op
from .._array.ready.functions cimport call
from .._array.state cimport HandleState
from .operators cimport Operators

cdef dict OPS
cdef object _ARRAY
cdef Op _VIEW


cdef class Methods(Operators):
    pass


@cython.locals(op=Op)
cdef object _call(object function, object method, tuple args, object options)

@cython.locals(op=Op)
cdef object _method(object method, tuple args, object options)

cpdef object reshaped_view(HandleState handle, object shape)
