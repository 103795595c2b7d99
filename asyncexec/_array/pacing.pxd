cimport cython

from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value

cdef double _CHEAP, _CALL_COST, _WATCH_INTERVAL

cpdef bint runs_here(Runtime runtime, double cost, int kind) except -1
cpdef note_look(Runtime runtime)
cpdef note_node(Runtime runtime, double cost, int kind)

@cython.locals(count=cython.longlong)
cpdef keep_pace(Runtime runtime, Value newest)
