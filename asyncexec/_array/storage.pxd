cimport cython

from .._base.ndarrays cimport alias, elements, is_plain, is_stretched, is_writable, lease, leased_buffer
from .._runtime.plan cimport ArrayType
from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value, next_node_id
from .formulas cimport Formula, Operation, compute_formula, compute_readers_of, open_formula
from .pacing cimport may_share

cdef int _OPAQUE, _BORROWED, _STALE, _SHARED, _OWNED


@cython.final
cdef class Storage:
    cdef object __weakref__
    cdef public Formula formula
    cdef public Value value
    cdef public long long node_id
    cdef public Runtime runtime
    cdef public object root, export
    cdef public list readers
    cdef public int state, writing
    cdef public bint may_fail, pinned, is_changing, is_in_formula

    @cython.locals(formula=Formula, operation=Operation)
    cpdef ArrayType type(self)

    @cython.locals(value=Value)
    cpdef Value current(self)

    cpdef ArrayType type_like(self, object shape, object dtype)
    cpdef begin_change(self)

    @cython.locals(value=Value)
    cdef _check_room_for_copy(self)

    cpdef end_change(self)
    cpdef replace(self, Value value)

    @cython.locals(value=Value)
    cpdef bint refresh(self) except -1

    cdef Value _recovered(self, Value failed)

    @cython.locals(failed=Value)
    cdef _compute(self, Formula formula)

    cpdef before_write(self)
    cpdef bint reclaim(self) except -1

    @cython.locals(value=Value)
    cdef bint _end_lease(self) except -1

    cpdef object live_export(self)
    cpdef outdate(self)


cpdef compute_here(Formula formula, object target, Runtime runtime)

@cython.locals(storage=Storage)
cdef Storage _empty_storage(Runtime runtime, long long node_id, int state)

@cython.locals(storage=Storage)
cpdef Storage storage_for(Formula formula, Runtime runtime)

@cython.locals(storage=Storage)
cpdef Storage fresh_storage(object root, Runtime runtime)

@cython.locals(storage=Storage, array_type=ArrayType)
cpdef Storage storage_of(Value value)

cdef int _state_for(ArrayType array_type) except -1
cpdef bint is_on_plain_host(ArrayType array_type) except -1
