from .._array.state cimport HandleState

cdef object current_scope


cdef class Conversions(HandleState):
    pass


cdef object _number(HandleState handle)
cpdef object as_result(HandleState handle, object array)
