cimport cython

from .._base.numpy_warnings cimport errstate_in
from .._scheduler.node cimport Cell, Node, ViewArgument

cdef dict _modes


@cython.final
cdef class Fusable:
    cdef readonly object blockwise, dtype, elements, form
    cdef readonly tuple operands, types, shape, domain
    cdef readonly int writes
    cdef readonly bint reduces


cpdef int ignored_in(object errstate) except -2
cpdef int ignored_by(Node node) except -2

@cython.locals(fusable=Fusable, target=Cell)
cpdef bint writes_in_place(Node node) except -1

@cython.locals(fusable=Fusable, source=Fusable, cell=Cell, viewed=ViewArgument)
cpdef bint fits(Node node, tuple domain) except -1
