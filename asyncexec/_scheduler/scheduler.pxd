cimport cython

from .budget cimport Budget
from .node cimport Cell, Node, PendingNodes, Value, ViewArgument
from .ready_queue cimport ReadyQueue

cdef int NEW, WAITING, READY, RUNNING, ENDED


@cython.final
cdef class Scheduler:
    cdef public object inbox, released, barriers
    cdef public Budget budget
    cdef public PendingNodes pending
    cdef public dict members
    cdef public list woken, ended, arrivals
    cdef public long long submitted, opaque_nodes
    cdef object _release, _on_end
    cdef list _doomed

    @cython.locals(cell=Cell)
    cpdef Cell new_cell(self, Value value, Node node)

    @cython.locals(budget=Budget, admitted=int)
    cpdef absorb(self)

    @cython.locals(queue=ReadyQueue, parent=Node)
    cdef _admit(self, Node node)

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

    cdef _end(self, Node node, int outcome, object failure)

    @cython.locals(writer=Node)
    cpdef unlink(self, Node node, Cell cell)

    @cython.locals(value=Value)
    cdef _unused(self, Cell cell)

    @cython.locals(value=Value)
    cpdef settle(self, Cell cell, object failure)

    cdef _input_arrived(self, Node node, Cell cell)
