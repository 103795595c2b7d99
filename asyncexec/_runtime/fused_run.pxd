cimport cython

from .._base.ndarrays cimport is_row_major, lease
from .._base.thread_modes cimport swap_float_mode
from .._fusion.builder cimport Builder
from .._scheduler.node cimport Cell, Node, ViewArgument
from .._scheduler.ready_queue cimport ReadyQueue
from .._scheduler.scheduler cimport Scheduler
from .fusable cimport Fusable, fits, ignored_by, writes_in_place

@cython.locals(newest=Node, fusable=Fusable)
cpdef bint is_mid_formula(Scheduler scheduler, ReadyQueue queue) except -1

@cython.locals(node=Node, writer=Node, nodes=list)
cpdef FusedRun claim_fused(Scheduler scheduler, Node first)

@cython.locals(node=Node)
cdef bint _is_spent(Cell cell, Node first, Node writer) except -1

cdef bint _owns_buffer(Cell cell) except -1

@cython.locals(writer=Node, cell=Cell, target=Cell)
cdef Node _last_write(Scheduler scheduler, list nodes, Node first, tuple domain)


@cython.final
cdef class FusedRun:
    cdef readonly list nodes
    cdef readonly object caller
    cdef readonly int assistants
    cdef tuple _domain
    cdef list _plans, _targets, _kept, _outputs, _results, _spare
    cdef Builder _builder
    cdef int _ignored, _live
    cdef object _control, _run, _float_mode

    @cython.locals(node=Node, fusable=Fusable, cell=Cell, target=Cell, view=ViewArgument, position=Py_ssize_t, builder=Builder)
    cdef list _wire(self, Node first, Node writer)

    cpdef list lead(self, object pool)
    cdef object _start(self, object pool)
    cdef bint _is_row_major(self) except -1
    cdef object _buffer(self, Fusable fusable, object model, object buffers)
    cdef _let_go(self)
