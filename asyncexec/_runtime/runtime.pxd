cimport cython

from .._scheduler.node cimport Node
from .._scheduler.scheduler cimport Scheduler
from .plan cimport DeviceState, Plan
from .pool cimport WorkerPool


@cython.final
cdef class Runtime:
    cdef dict __dict__  # for the fields that no hot path reads
    cdef object __weakref__
    cdef public object lock, coordinator, settings, count_inline, buffers
    cdef public Scheduler scheduler
    cdef public DeviceState host
    cdef public WorkerPool async_pool
    cdef public dict plans
    cdef public list pools
    cdef public set crowded_pools
    cdef public tuple profiles
    cdef public bint closed, stopped, forked, runs_inline, is_blocking, fuses, has_only_host, has_ready_path, _stop_when_idle
    cdef public int forced_route
    cdef public long long unheard_bytes, ready_ops, cheap_nodes, passes_since_blas
    cdef public double unwatched_cost, fusable_cost, earlier_fusable_cost

    @cython.locals(scheduler=Scheduler, node=Node, position=Py_ssize_t)
    cpdef finish(self, object nodes, list outcomes, object worker, double start, double end)

    @cython.locals(scheduler=Scheduler, pool=WorkerPool)
    cpdef object wake_workers(self)
