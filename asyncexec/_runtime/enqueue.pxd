cimport cython

from .._base.call_site cimport user_site
from .._placement.scope cimport Scope
from .._scheduler.budget cimport Budget
from .._scheduler.node cimport Cell, Node, Value, next_node_id
from .._scheduler.scheduler cimport Scheduler
from .plan cimport Plan
from .pool cimport WorkerPool
from .run_ahead cimport note_enqueued, wait_if_far_ahead
from .runtime cimport Runtime

@cython.locals(pool=WorkerPool, runtime=Runtime, scheduler=Scheduler, node=Node, value=Value, cell=Cell)
cpdef list enqueue(
    Plan plan, list operands, Scope scope, bint limited=*, object site=*, Node parent=*, object stages=*, list into=*
)

cdef object _owner(Scope scope)

cpdef make_room(Runtime runtime, Scope scope)

@cython.locals(budget=Budget, nodes=cython.longlong)
cdef bint _seems_full(Runtime runtime) except -1

cpdef object current_caller()
