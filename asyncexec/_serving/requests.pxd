cimport cython

from .._placement.scope cimport Scope
from .._runtime.runtime cimport Runtime
from .._scheduler.budget cimport Budget
from .._scheduler.group cimport Account, Group
from .._scheduler.scheduler cimport Scheduler
from .forecast cimport Forecast, forecast_for


cdef class _Request:
    cdef object __weakref__
    cdef Runtime _runtime
    cdef Forecast _forecast
    cdef Account _account
    cdef public Group _group
    cdef tuple _tokens
    cdef object _name, _record
    cdef public object _stop
    cdef double _timeout, _max_wait, _priority, _arrived, _plain_seconds, _seconds_at_admission
    cdef public double _expires

    @cython.locals(scope=Scope, outer=Group, account=Account)
    cpdef _arrive(self)

    cpdef double _seconds_left(self) except? -1

    @cython.locals(runtime=Runtime, scheduler=Scheduler, budget=Budget, nodes=Py_ssize_t)
    cpdef bint _may_have_to_wait(self) except -1

    @cython.locals(runtime=Runtime, forecast=Forecast, account=Account, outer=Account)
    cpdef _admit(self, double seconds_left)

    @cython.locals(account=Account)
    cpdef _leave(self, object error_type)


cdef class _AsyncRequest(_Request):
    cdef public object _deadline


cdef class BlockingRequest(_Request):
    pass
