cimport cython

from .node cimport Cell, Node, PendingNodes

cdef int SET_ASIDE


@cython.final
cdef class SetAside:
    cdef public PendingNodes nodes
    cdef public long long bytes
    cdef object _on_release
    cdef dict _watches, _run_bytes, _parked

    @cython.locals(cell=Cell)
    cpdef add(self, Node node)

    @cython.locals(cell=Cell)
    cpdef remove(self, Node node)


cdef object _for_kernels(object context)

@cython.locals(cell=Cell, other=Node, found=set, nodes=list, others=list)
cpdef list needed_for(Node node)
