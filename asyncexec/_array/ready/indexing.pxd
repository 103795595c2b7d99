cimport cython

from ..._base.ndarrays cimport broadcast_elements, elements, is_number, is_plain, item_at, length, rank
from ..._base.scalars cimport element_at
from ..._runtime.runtime cimport Runtime
from ..dispatch cimport runs_now
from ..pacing cimport watch_loop
from ..state cimport HandleState, wrap_fresh
from ..storage cimport Storage
from .operands cimport data_of, finish, key_version, placed, runtime_for

cdef object _NDARRAY, current_scope
cdef int _NOT_READY, _BASIC, _PICKED, _MASKED, _ALONE, _SHARED


@cython.locals(kind=int, own=int, entries=tuple)
cpdef int kind_of(object key) except -1

cdef int _kind_of_entry(object entry) except -1

cpdef object plain_key(object key)

@cython.locals(cost=double, axis=int, entries=tuple)
cpdef double picking_cost(object array, object key) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong, kind=int, made=HandleState, storage=Storage)
cpdef object get_item(HandleState handle, object key)
