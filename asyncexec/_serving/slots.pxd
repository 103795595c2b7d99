cimport cython

from .._scheduler.budget cimport Budget
from .._scheduler.group cimport Account, Group
from .kinds cimport Kind
from .priority_queue cimport PriorityQueue


cdef class SlotHolder:
    cdef public Account account
    cdef public Group group
    cdef public Kind kind
    cdef public SlotHolder parent, borrower
    cdef public object children, cpu_clock
    cdef public dict slot
    cdef public tuple sample
    cdef public bint is_exempt, is_waiting, is_short
    cdef public double priority, short_until, length, began_at, computing_since, busy_seconds, node_seconds_before
    cdef public double cpu_seconds, active_at

    @cython.locals(seconds=double)
    cpdef charge(self, double now)

    cpdef double seconds_used(self)


@cython.final
cdef class Slots:
    cdef public Py_ssize_t workers
    cdef Py_ssize_t _most_counted, _most_express
    cdef Budget _budget
    cdef public PriorityQueue line
    cdef public dict begun, computing, express
    cdef dict _waiting_kinds, _regular, _counted, _blocked, _paused
    cdef public list beginners
    cdef double _moved_at, _longest, _lowest_priority

    cpdef bint might_begin(self, SlotHolder call) except -1

    @cython.locals(parent=SlotHolder)
    cpdef add(self, SlotHolder call, double now)

    cpdef bint withdraw(self, SlotHolder call) except -1

    @cython.locals(parent=SlotHolder)
    cpdef end(self, SlotHolder call, double now)

    @cython.locals(call=SlotHolder, line=PriorityQueue, longest=double, lowest=double)
    cpdef fill(self, double now)

    cdef bint _has_regular_slot(self) except -1
    cdef bint _is_short(self, Kind kind) except -1

    @cython.locals(first=SlotHolder, call=SlotHolder, kind=Kind)
    cdef SlotHolder _passer(self)

    cdef _begin_waiting(self, SlotHolder call, dict slot, double now)

    @cython.locals(kind=Kind)
    cdef _begin(self, SlotHolder call, dict slot, double now)
