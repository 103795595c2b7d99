cimport cython

from ..._base.ndarrays cimport broadcast_elements, call_one, call_two, elements, float_kind, is_number, rank
from ..._base.scalars cimport operate
from ..._fusion.direct cimport call_small
from ..._runtime.runtime cimport Runtime
from ..dispatch cimport dispatch, runs_now
from ..formulas cimport Formula, combine, operand_for
from ..op cimport Op
from ..pacing cimport watch_loop
from ..state cimport HandleState, wrap_fresh
from ..storage cimport storage_for
from .operands cimport data_of, finish, is_cheap, is_requested, placed, runtime_for, version_of

cdef object _NDARRAY, CALL_LOCK
cdef bint COMPILED
cdef int _NOW, _DEFERRED, _QUEUED, _LINEAR, _ALONE, _FUSABLE
cdef double _MOST_COST, _WORTH_POOLING, _ANY_SIZE


@cython.locals(runtime=Runtime, versions=cython.longlong, route=int)
cpdef object compute(HandleState handle, Op op, object first, object second)

@cython.locals(handle=HandleState)
cdef object _number_of(object item)

@cython.locals(handle=HandleState)
cdef object _free_number(object item, HandleState model)

cdef object _compute_numbers(Runtime runtime, Op op, object a, object b)

@cython.locals(handle=HandleState)
cpdef Formula formula_of(object item)

cdef bint _is_of_floats(HandleState handle) except -1

cpdef bint is_worth_deferring(Runtime runtime, Formula formula) except -1
cdef object _data_or_formula(object item)

@cython.locals(count=double, kind=int)
cdef int _route_of_step(Runtime runtime, Op op, object a, object b) except -1

@cython.locals(formula=Formula, count=double, length=double)
cdef double _elements_of(object item) except -1

@cython.locals(handle=HandleState)
cdef Formula _formula_operand(object item)

@cython.locals(a=Formula, b=Formula)
cpdef Formula combined(Op op, object first, object second)

@cython.locals(formula=Formula)
cdef object _defer(HandleState handle, Runtime runtime, Op op, object first, object second)
