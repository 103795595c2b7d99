cimport cython


@cython.final
cdef class Pooling:
    cdef int _pause, _last_pause

    cpdef object begin(self, object scope)
    cpdef end(self, object loan)
