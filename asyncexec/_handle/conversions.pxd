from .._array.state cimport HandleState

cdef object current_scope


cdef class Conversions(HandleState):
    pass


cdef object _number(HandleState handle)
cdef object _copy(HandleState handle, object dtype)
