cimport cython

from .._runtime.runtime cimport Runtime
from .._scheduler.budget cimport Budget
from .slots cimport Slots


@cython.final
cdef class CallPool:
    cdef public Runtime runtime
    cdef public Budget budget
    cdef public Slots slots
    cdef public object timers, lock, is_locked_here, kind_of, inbox
    cdef public dict batch_queues, open_streams
    cdef public list after_unlock
    cdef bint _has_reader

    @cython.locals(runtime=Runtime, budget=Budget)
    cpdef register(self, object pending, bint is_follow_up)

    @cython.locals(budget=Budget)
    cpdef unregister(self, object pending)

    cpdef send_reader(self)
    cpdef keep_watch(self)

    @cython.locals(slots=Slots, beginners=list)
    cdef tuple _advance(self, object finished)

    cpdef _carry_out(self, list beginners, list steps)


cpdef CallPool pool_of(Runtime runtime)
