cimport cython

cdef extern from "Python.h":
    ctypedef struct PyWeakReference:
        pass

    ctypedef class weakref.ReferenceType [object PyWeakReference]:
        pass

cdef long long _last_node_id
cdef dict _NOBODY_YET

cpdef long long next_node_id() except -1


@cython.final
cdef class Value:
    cdef object __weakref__
    cdef public long long node_id
    cdef public object type, data, failure, accessor, copies
    cdef public Cell cell
    cdef public Value base

    cpdef Cell pending_cell(self)


@cython.final
cdef class Cell(ReferenceType):
    cdef public Node node, consumer, writer
    cdef public object other_consumers, data, failure, owner, waiters
    cdef public Py_ssize_t counted
    cdef public int consumer_count, aside_consumers, blockers
    cdef public bint held, is_counted_aside, is_view

    cpdef expect_waiters(self)
    cpdef list first_consumers(self, Py_ssize_t limit)
    cpdef bint add_consumer(self, Node node) except -1
    cpdef remove_consumer(self, Node node)
    cpdef fire(self, list woken)

    @cython.locals(node=Node)
    cpdef ask_for(self, object waiter)


@cython.final
cdef class ViewArgument:
    cdef public Cell cell
    cdef public object accessor
    cdef public long long view_id


@cython.final
cdef class Node:
    cdef public object arguments, inputs, caller, code, context, environment, module, group, plan, queue, record, run, skipped_for, stages
    cdef public Value fallback
    cdef public tuple outputs
    cdef public Node newer, older, parent
    cdef public long long id, order, rank
    cdef public double priority
    cdef public int offset, missing
    cdef public short overwrites
    cdef public signed char state, demanded, may_hold_up, opaque, pure, runs_alone, tolerant

    cpdef bint can_stop(self)

    @cython.locals(cell=Cell, viewed=ViewArgument)
    cpdef list operands(self)

    @cython.locals(cell=Cell, reader=Node)
    cpdef list predecessors(self)


@cython.final
cdef class PendingNodes:
    cdef public Node oldest, newest
    cdef public Py_ssize_t count

    cpdef add(self, Node node)
    cpdef remove(self, Node node)
