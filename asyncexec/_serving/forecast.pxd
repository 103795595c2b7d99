cimport cython

from .._runtime.runtime cimport Runtime
from .._scheduler.group cimport Account


@cython.final
cdef class RequestKind:
    cdef public object cost


@cython.final
cdef class Forecast:
    cdef public object kind_of
    cdef object _usual_cost
    cdef public double stretch

    @cython.locals(cost=double, at_most=double, count=Py_ssize_t, workers=Py_ssize_t)
    cpdef double plain_seconds(self, Runtime runtime, RequestKind kind, double priority, double seconds_left) except? -1

    cpdef bint is_hopeless(self, double plain_seconds, double seconds_left)

    @cython.locals(kind=RequestKind, busy=double)
    cpdef learn_cost(self, Account account, bint failed)

    cpdef double _cost(self, RequestKind kind) except? -1


cdef object _towards(object mean, double sample)
cpdef Forecast forecast_for(Runtime runtime)
