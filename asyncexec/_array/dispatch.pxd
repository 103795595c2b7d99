cimport cython

from .._runtime.runtime cimport Runtime
from .pacing cimport watch_loop

cdef int _NOW, _DEFERRED, _QUEUED, _PLANNED, _FUSABLE, _BLAS
cdef double _CHEAP, _WORTH_A_NODE, _MIN_DEFERRED_BYTES
cdef tuple _MOST_ON_CALLER


@cython.locals(forced=int, may_defer=bint)
cpdef int dispatch(Runtime runtime, double cost, int work, double step_elements, double step_bytes) except -1

cpdef bint runs_now(Runtime runtime, double cost, int work) except -1
