cimport cython

from .._base.environment cimport Environment
from .._base.ndarrays cimport elements
from .._base.numpy_warnings cimport call_for_user
from .._base.thread_modes cimport swap_float_mode
from .._fusion.direct cimport call_small
from .._scheduler.node cimport Cell, Node
from .plan cimport Plan

cdef double _CHEAP

@cython.locals(environment=Environment, mode=cython.ulonglong)
cpdef object run_node(Node node)

@cython.locals(plan=Plan, operands=list)
cdef object _run_node(Node node, bint needs_context)

@cython.locals(plan=Plan, results=list, position=Py_ssize_t)
cpdef object _call(Node node)

cdef object _run_kernel(Node node, Plan plan)
cdef object _run_built_in(Node node, Plan plan, list operands)

@cython.locals(plan=Plan, cell=Cell)
cdef take_buffers(Node node, list operands)
