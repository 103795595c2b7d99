cimport cython

from .node cimport Cell, Node
from .scheduler cimport Scheduler

cdef int ENDED, SET_ASIDE

cpdef bint _can_be_set_aside(Node node) except -1

@cython.locals(cell=Cell)
cdef bint _is_awaited(Node node, object is_outside) except -1

@cython.locals(cell=Cell, node=Node, found=set, nodes=list)
cdef list _with_orphans(list members)

@cython.locals(node=Node)
cdef list _unneeded(list nodes, object needs_inputs)

@cython.locals(cell=Cell, consumer=Node)
cdef bint _is_needed(Node node, dict chosen, object needs_inputs) except -1
