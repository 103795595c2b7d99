cimport cython

from .._base.ndarrays cimport elements, is_plain, lease, leased_buffer, writable_alias
from .._runtime.plan cimport ArrayType
from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value, next_node_id


@cython.final
cdef class Storage:
    cdef public Value value
    cdef public long long node_id
    cdef public Runtime runtime
    cdef public object root
    cdef public list readers
    cdef public int writing
    cdef public bint may_be_plain, readable, writable, borrowed

    cpdef ArrayType type(self)

    @cython.locals(value=Value)
    cpdef Value current(self)

    cpdef replace(self, Value value)

    @cython.locals(value=Value)
    cpdef bint refresh(self) except -1

    cpdef bint reclaim(self) except -1

    @cython.locals(value=Value)
    cdef bint _end_lease(self) except -1

    cpdef outdate(self)


@cython.locals(storage=Storage)
cpdef Storage fresh_storage(object root, Runtime runtime)

@cython.locals(storage=Storage, array_type=ArrayType)
cpdef Storage storage_of(Value value)

cpdef bint is_on_plain_host(ArrayType array_type) except -1
