cimport cython

from .._base.numpy_warnings cimport errstate_in
from .._fusion.builder cimport Form, ignored_in
from .._scheduler.node cimport Cell, Node, ViewArgument


@cython.final
cdef class Fusable:
    cdef readonly object dtype, elements
    cdef readonly Form form
    cdef readonly tuple operands, shape, domain
    cdef readonly int writes
    cdef readonly bint reduces


cpdef int ignored_by(Node node) except? -100

@cython.locals(fusable=Fusable, target=Cell)
cpdef bint writes_in_place(Node node) except -1

@cython.locals(fusable=Fusable, source=Fusable, cell=Cell, viewed=ViewArgument)
cpdef bint fits(Node node, tuple domain) except -1
