cimport cython

from .._runtime.plan cimport Plan
from .._scheduler.node cimport Value, next_node_id

cdef object _NO_DATA

@cython.locals(value=Value)
cpdef Value symbol(object array_type)

@cython.locals(value=Value)
cpdef Value stand_in(Value original)

cpdef bint is_symbol(Value value) except -1


@cython.final
cdef class Origin:
    cdef readonly object scope, site, context
    cdef readonly bint has_own_filters
    cdef public bint expects_error


@cython.final
cdef class PlannedCall:
    cdef readonly Plan plan
    cdef readonly list operands, outputs
    cdef readonly Origin origin
    cdef readonly object routine

    cpdef bint expects_error(self) except -1
    cpdef bint has_effect(self) except -1


@cython.final
cdef class Program:
    cdef readonly object inputs, results, unused
    cdef readonly list steps, spent, warnings
    cdef readonly set errors
    cdef readonly bint pure, expects_error

    @cython.locals(spent=list)
    cdef _keep_if_needed(self, PlannedCall step, set needed)
