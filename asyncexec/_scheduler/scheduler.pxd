cimport cython

from .budget cimport Budget
from .node cimport Cell, Node, PendingNodes, Value, ViewArgument
from .ready_queue cimport ReadyQueue
from .set_aside cimport SetAside, needed_for

cdef int NEW, WAITING, READY, RUNNING, SET_ASIDE, ENDED


@cython.final
cdef class Scheduler:
    cdef public object inbox, released, barriers, last_claim
    cdef public SetAside aside
    cdef public Budget budget
    cdef public PendingNodes pending
    cdef public dict members
    cdef public list woken, ended, arrivals
    cdef public long long submitted, next_order, opaque_nodes
    cdef object _release, _hooks
    cdef PendingNodes _aside_nodes
    cdef list _doomed, _skipped

    @cython.locals(cell=Cell)
    cpdef Cell new_cell(self, Value value, Node node)

    @cython.locals(budget=Budget, admitted=int)
    cpdef absorb(self)

    @cython.locals(queue=ReadyQueue, parent=Node)
    cdef _admit(self, Node node)

    cdef _add_pending(self, Node node)
    cdef _remove_pending(self, Node node)

    @cython.locals(value=Value, cell=Cell, arguments=list, inputs=list, cells=Py_ssize_t, position=Py_ssize_t)
    cdef object _link_arguments(self, Node node)

    @cython.locals(cell=Cell, producer=Node)
    cpdef Cell link(self, Node node, Value value, list inputs)

    cdef _inputs_settled(self, Node node)

    @cython.locals(reader=Node)
    cdef _wait_for_readers(self, Node node, Cell cell)

    @cython.locals(queue=ReadyQueue)
    cpdef make_ready(self, Node node)

    cdef _lend_priority(self, Node node, double priority)
    cdef _demand(self, Node node)

    @cython.locals(cell=Cell, node=Node)
    cdef _hear_releases(self)

    cdef _count(self, Cell cell)
    cdef _recount(self, Cell cell)

    @cython.locals(cell=Cell)
    cdef bint _is_unwanted(self, Node node) except -1

    cpdef drop_if_unwanted(self, Node node)
    cpdef bint can_start(self, ReadyQueue queue) except -1

    @cython.locals(node=Node)
    cpdef Node start_next(self, ReadyQueue queue, bint prefer_demanded=*)

    @cython.locals(queue=ReadyQueue)
    cpdef start(self, Node node)

    @cython.locals(cell=Cell, position=Py_ssize_t)
    cpdef complete(self, Node node, object results)

    cpdef abort(self, Node node, object failure)

    @cython.locals(node=Node)
    cpdef follow_up(self)

    cdef _end_early(self, Node node, object failure)
    cdef _end(self, Node node, int outcome, object failure)

    @cython.locals(writer=Node)
    cpdef unlink(self, Node node, Cell cell)

    cdef _release_writer(self, Cell cell, Node writer)

    @cython.locals(value=Value)
    cdef _unused(self, Cell cell)

    @cython.locals(value=Value)
    cpdef settle(self, Cell cell, object failure)

    cdef _input_arrived(self, Node node, Cell cell)

    @cython.locals(cell=Cell, writer=Node)
    cpdef set_aside(self, Node node)

    @cython.locals(cell=Cell)
    cdef _add_aside(self, Node node)

    @cython.locals(cell=Cell)
    cdef _remove_aside(self, Node node)

    @cython.locals(node=Node, producer=Node)
    cpdef resume(self, Node last, object group, double priority)

    cdef _trim_aside(self)

    @cython.locals(value=Value, arguments=list, position=Py_ssize_t)
    cdef _resume_inputs(self, Node node)

    @cython.locals(cell=Cell)
    cdef _resume_value(self, Value value, Node consumer)


cdef bint _fails_with_inputs(Node node) except -1
