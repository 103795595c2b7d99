cimport cython

from .node cimport Cell, Node
from .scheduler cimport Scheduler

@cython.locals(member=Node, consumer=Node, cell=Cell, run=list, joining=list, taken=set, refused=set, position=Py_ssize_t)
cpdef list claim_run(Scheduler scheduler, Node first, object accepts, Py_ssize_t limit)

@cython.locals(node=Node, cell=Cell, found=dict, nodes=list)
cdef list _with_ancestors(Node candidate, Node first, object accepts, set taken, set refused, Py_ssize_t room)
