cimport cython

from ..._base.ndarrays cimport (
    call_two, call_with, elements, float_kind, is_plain, is_same_view, is_writable, item_at, rank, set_at,
)
from ..._fusion.direct cimport update_small
from ..._runtime.runtime cimport Runtime
from ..._scheduler.node cimport next_node_id
from ..dispatch cimport runs_now
from ..formulas cimport Formula, Operation, reads
from ..op cimport Op
from ..state cimport HandleState
from ..storage cimport Storage, compute_here
from .elementwise cimport combined, formula_of, is_worth_deferring
from .indexing cimport kind_of, picking_cost, plain_key
from .operands cimport data_of, is_cheap, key_version, runtime_for, version_of

cdef object _NDARRAY, _SET_ITEM, _IN_PLACE, current_scope, CALL_LOCK
cdef bint COMPILED
cdef int _writes_under_way, _OWNED, _NOT_READY, _BASIC, _LINEAR, _ALONE, _FUSABLE
cdef Py_ssize_t _LONG_COPY


cpdef object claim(HandleState handle)

@cython.locals(storage=Storage)
cpdef bint write(
    HandleState handle, Runtime runtime, object root, object sources, long long versions, object action, tuple args,
    object options,
) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong, kind=int)
cpdef bint set_item(HandleState handle, object key, object value) except -1

@cython.locals(storage=Storage, formula=Formula, operation=Operation)
cpdef bint write_formula(HandleState handle, Runtime runtime, object key, Op op, object value) except -1

cdef bint _picks_one(object array, object key) except -1

@cython.locals(storage=Storage)
cdef bint _set_element(HandleState handle, object array, object root, object key, object number) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong)
cpdef bint update(HandleState handle, Op op, object other) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong, target=HandleState)
cpdef bint compute_into(HandleState handle, Op op, tuple inputs, object out) except -1
