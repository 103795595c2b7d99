cimport cython


@cython.final
cdef class Scope:
    cdef readonly object runtime, request, policy, group, kernel, tracer, before_op, stop, call, no_blocking_thread
    cdef readonly str rules
    cdef readonly bint no_blocking, strict, is_usual
