cimport cython

from .._array.apply cimport after_call, apply
from .._runtime.enqueue cimport make_room
from .._scheduler.node cimport Value
from .program cimport Program
from .tracer cimport Tracer


@cython.final
cdef class Executable:
    cdef readonly object runtime
    cdef readonly list captured
    cdef list _variables, _assigned, _parameters, _used, _operands
    cdef Py_ssize_t _result_count
    cdef Program _program
    cdef object _plan
    cdef list _constants
    cdef dict _checked_plans


@cython.locals(position=Py_ssize_t)
cdef _commit(list variables, list olds, list news)
