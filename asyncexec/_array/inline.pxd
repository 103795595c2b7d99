cimport cython

from .._base.ndarrays cimport broadcast_elements, elements
from .._base.numpy_warnings cimport call_for_user
from .._fusion.direct cimport call_small
from .._runtime.plan cimport Plan
from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value, next_node_id

cpdef double cost_of(Plan plan, list operands) except -1

@cython.locals(runtime=Runtime, results=list, position=Py_ssize_t)
cpdef object run_inline(Plan plan, list operands, object site=*)
