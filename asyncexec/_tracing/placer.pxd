cimport cython

from .._array.apply cimport plan_for
from .._runtime.plan cimport Plan
from .program cimport Origin, PlannedCall, symbol


@cython.final
cdef class Placer:
    cdef readonly object runtime
    cdef public list steps

    @cython.locals(plan=Plan)
    cpdef PlannedCall apply(self, object op, list operands, object attrs, Origin origin)
