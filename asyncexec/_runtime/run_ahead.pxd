cimport cython

from .._placement.scope cimport Scope
from .._scheduler.node cimport Node
from .plan cimport Plan
from .runtime cimport Runtime


@cython.final
cdef class Window:
    cdef public object entries, stop_id
    cdef public double used, size

    cpdef forget_ended(self)


cdef Node _node_of(tuple entry)
cdef bint _can_wait(Scope scope) except -1

@cython.locals(window=Window, share=double)
cpdef note_enqueued(Node node, Plan plan, Scope scope)

@cython.locals(least_nodes=double)
cdef double _share_of(Plan plan) except -1

@cython.locals(window=Window)
cpdef wait_if_far_ahead(Runtime runtime, Scope scope)
