cimport cython

from .node cimport Node


@cython.final
cdef class ReadyQueue:
    cdef public dict levels
    cdef public list priorities
    cdef public Node only
    cdef public object demanded
    cdef public Py_ssize_t size, unstarted

    cpdef push(self, Node node)
    cdef _file_only(self)
    cdef _file(self, Node node)
    cdef object _top_level(self)

    cpdef Node pop(self)

    cpdef Node only_callers_next(self)
    cpdef Node first_demanded(self)
    cpdef note_gone(self)


@cython.locals(node=Node)
cdef bint _is_stale(tuple entry) except -1

cdef object _account_of(Node node)
cdef object _caller_of(Node node, object account)
