cimport cython


@cython.final
cdef class Kind:
    cdef public object seconds, waiting
    cdef public Py_ssize_t begun

    cpdef learn(self, double seconds, bint was_cut_short)


cpdef tuple signature_of(object fn, object arguments=*)
cdef object _size(object arguments)
