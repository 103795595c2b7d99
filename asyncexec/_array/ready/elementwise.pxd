cimport cython

from ..._base.ndarrays cimport broadcast_elements, call_one, call_two, elements, float_kind, is_number
from ..._fusion.direct cimport call_small
from ..._runtime.runtime cimport Runtime
from ..formulas cimport Formula, combine, operand_for
from ..op cimport Op
from ..pacing cimport most_formula_cost, runs_here, runs_in_formula
from ..state cimport HandleState
from ..storage cimport storage_for
from .operands cimport data_of, finish, is_cheap, runtime_for, version_of

cdef object _NDARRAY, CALL_LOCK
cdef bint COMPILED
cdef int _LINEAR, _ALONE
cdef Py_ssize_t _MIN_DEFERRED, _WORTH_POOLING


@cython.locals(runtime=Runtime, versions=cython.longlong)
cpdef object compute(HandleState handle, Op op, object first, object second)

@cython.locals(handle=HandleState)
cdef object _number_of(object item)

cdef object _compute_numbers(HandleState handle, Runtime runtime, Op op, object a, object b)

@cython.locals(handle=HandleState)
cpdef Formula formula_of(object item)

cdef bint _is_of_floats(HandleState handle) except -1

@cython.locals(handle=HandleState, kind=int)
cdef bint _is_formula_sized(object item) except -1

@cython.locals(handle=HandleState)
cdef Formula _formula_operand(object item)

@cython.locals(a=Formula, b=Formula)
cpdef Formula combined(Op op, object first, object second, double most_cost)

@cython.locals(formula=Formula, most_cost=double)
cdef object _defer(HandleState handle, Runtime runtime, Op op, object first, object second)
