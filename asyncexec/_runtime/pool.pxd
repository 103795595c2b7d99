cimport cython

from .._scheduler.node cimport Node
from .._scheduler.ready_queue cimport ReadyQueue
from .._scheduler.scheduler cimport Scheduler
from .fused_run cimport FusedRun, is_mid_formula
from .kernel_call cimport run_node
from .plan cimport Plan

cdef _acquire(object lock)


@cython.final
cdef class WorkerPool:
    cdef public object runtime, name, team
    cdef public ReadyQueue queue, held_back
    cdef public list idle, runs, paused
    cdef public int capacity, threads, blocked, in_long_kernels, assistants
    cdef public double busy_seconds
    cdef object _owner, _numbers
    cdef Scheduler _scheduler
    cdef bint _has_worked, _is_help_wanted
    cdef double _idle_since

    cpdef bint notify(self) except -1
    cpdef notify_or_spawn(self)

    @cython.locals(node=Node, run=FusedRun)
    cdef bint _has_ready_node(self) except -1

    cdef Node _take_node(self)
    cdef bint _has_paused_run(self) except -1
    cdef bint _may_resume(self) except -1

    @cython.locals(
        scheduler=Scheduler, node=Node, plan=Plan, start=double, end=double, breathed=double, lingered_at=cython.longlong,
        is_long=bint, assists=bint, was_idle=bint, may_assist=bint, lingers=bint, leaving=bint,
    )
    cdef bint _work_until_idle(self, object name, object wakeup) except -1
