cimport cython

from ..._base.ndarrays cimport broadcast_elements, elements, is_inexact, is_number, is_plain, last_length, rank
from ..._base.scalars cimport context_value
from ..._placement.scope cimport Scope
from ..._runtime.runtime cimport Runtime
from ..dispatch cimport runs_now
from ..op cimport Op
from ..state cimport HandleState, wrap_fresh

cdef int _LINEAR, _MATMUL, _ALONE, _FUSABLE
cdef bint _has_seen_request
cdef object current_scope, _SCOPE


@cython.locals(runtime=Runtime, scope=Scope)
cpdef Runtime runtime_for(HandleState handle)

@cython.locals(handle=HandleState)
cpdef object data_of(object item)

@cython.locals(handle=HandleState)
cpdef long long version_of(object item) except -1

@cython.locals(versions=cython.longlong)
cpdef long long key_version(object key) except -1

cpdef object finish(object result, Runtime runtime)

@cython.locals(sizes=double, work=double, gain=double)
cpdef double product_cost(object first, object second, int growth) except -1

@cython.locals(count=double)
cpdef bint is_cheap(Runtime runtime, Op op, object first, object second) except -1

cpdef bint is_requested() except -1
cpdef object placed(HandleState made, object first, object second)

@cython.locals(handle=HandleState)
cdef bint _is_pinned(object item) except -1
