cimport cython

from .._array.apply cimport runtime_for
from .._runtime.enqueue cimport make_room
from .._scheduler.node cimport Value
from .executable cimport Executable
from .tracer cimport Tracer, open_tracer


@cython.final
cdef class _Arguments:
    cdef readonly list handles
    cdef list _made
    cdef object _args, _kwargs


cpdef object runtime_of(list arguments)

@cython.locals(value=Value)
cdef tuple _fill(Tracer tracer, object name, list stand_ins)
