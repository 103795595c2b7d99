cimport cython


@cython.final
cdef class Interruptions:
    cdef readonly object entry
    cdef bint _was_collecting
    cdef dict _handlers

    cpdef bint is_inside_one(self) except -1
