cimport cython


@cython.final
cdef class Account:
    cdef public Account outer
    cdef public long long rank
    cdef public double turn_ends, node_seconds, call_seconds, queued_seconds
    cdef public object kind
    cdef public tuple requests

    cpdef Account outermost(self)
    cpdef note_wait(self, double seconds)
    cpdef double busy_seconds(self)
    cpdef charge(self, double node_seconds, double call_seconds)


@cython.final
cdef class Group:
    cdef public Group parent
    cdef public Account account
    cdef public double priority
    cdef public bint open, cancelled

    cpdef charge(self, double seconds)

    @cython.locals(group=Group)
    cpdef Group innermost_open(self)
