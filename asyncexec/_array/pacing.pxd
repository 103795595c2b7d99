cimport cython

from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value

cdef double _CHEAP, _CALL_COST, _WATCH_INTERVAL

cpdef watch_loop(Runtime runtime, double cost)
cpdef bint may_share(Runtime runtime, double cost) except -1
cpdef note_look(Runtime runtime)
cpdef note_node(Runtime runtime, double cost, bint is_fusable)

@cython.locals(count=cython.longlong)
cpdef keep_pace(Runtime runtime, Value newest)
