cimport cython


@cython.final
cdef class PriorityQueue:
    cdef list _heap
    cdef public dict entries

    cpdef push(self, object item, double priority, long long rank=*)

    @cython.locals(heap=list)
    cpdef object first(self)

    @cython.locals(entry=list)
    cpdef bint discard(self, object item) except -1
