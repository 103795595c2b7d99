cimport cython

from .._placement.scope cimport Scope
from .._scheduler.group cimport Group
from .call_pool cimport CallPool
from .slots cimport SlotHolder, Slots


cdef class Call(SlotHolder):
    cdef public CallPool pool
    cdef public object stop, ended, record, batch_queue, _float_mode, _thread
    cdef public tuple _work
    cdef public list _outcome
    cdef public bint waits_elsewhere, _is_awaited, _has_ended
    cdef public double made_at
    cdef double _next_look, _waiting_since
    cdef Py_ssize_t _waits

    @cython.locals(pool=CallPool)
    cpdef submit(self, Scope scope)

    cpdef _send_reader(self)
    cpdef _run_inside(self, object function)


cpdef enter_call_scope(CallPool pool, Group group, object stop, object call)

@cython.locals(outer=Group)
cpdef Group group_for_call(Scope scope)

cpdef check_plain_function(str name, object fn)
cpdef object opened(str name, object result)
