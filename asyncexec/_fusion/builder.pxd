cimport cython

cdef dict _cache, _ignored


@cython.final
cdef class Form:
    cdef readonly object function, dtype, stored
    cdef readonly tuple types, options


@cython.final
cdef class _Entry:
    cdef double elements
    cdef object program


@cython.final
cdef class Builder:
    cdef readonly list inputs, forms, operands

    cpdef Py_ssize_t add_input(self, object value) except -1
    cpdef Py_ssize_t add_op(self, Form form, tuple operands) except 0

    @cython.locals(entry=_Entry)
    cpdef object program(self, list kept, double elements=*)

    cpdef list warnings(self, object run, int ignored)


cpdef int ignored_in(object errstate) except? -100
