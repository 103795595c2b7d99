cimport cython

from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value

cdef double _CHEAP, _CALL_COST, _WATCH_INTERVAL, _MOST_FORMULA_COST, _WORTH_A_NODE

cpdef bint runs_here(Runtime runtime, double cost, int kind) except -1
cdef _watch_loop(Runtime runtime, double cost)
cdef bint _must_stay_free() except -1
cdef bint _is_idle(Runtime runtime) except -1
cpdef double most_formula_cost(Runtime runtime) except -1

@cython.locals(count=double, length=double)
cpdef bint runs_in_formula(Runtime runtime, tuple shape, double weight) except -1

cpdef bint may_share(Runtime runtime, double cost) except -1
cpdef note_look(Runtime runtime)
cpdef note_node(Runtime runtime, double cost, int kind)

@cython.locals(count=cython.longlong)
cpdef keep_pace(Runtime runtime, Value newest)
