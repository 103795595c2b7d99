cimport cython

from .._runtime.plan cimport ArrayType
from .storage cimport Storage


@cython.final
cdef class Path:
    cdef public ArrayType type
    cdef public Path parent
    cdef public Storage storage
    cdef public tuple storages
    cdef public object step, window
    cdef public bint writable, is_pure

    @cython.locals(path=Path)
    cpdef list lineage(self)

    @cython.locals(base=Storage)
    cpdef bint may_settle(self) except -1


@cython.locals(path=Path)
cpdef list storages_of(list lineage)

cpdef object route_along(list lineage, list operands)
