cimport cython


@cython.final
cdef class Deadline:
    cdef double _seconds
    cdef object _scope, _timeout
    cdef dict _young
