cimport cython

from .._runtime.plan cimport ArrayType
from .storage cimport Storage


@cython.final
cdef class LazyView:
    cdef public ArrayType type
    cdef public LazyView parent
    cdef public Storage storage
    cdef public tuple storages
    cdef public object step, strided
    cdef public Py_ssize_t depth
    cdef public bint writable, is_pure

    @cython.locals(path=LazyView)
    cpdef list lineage(self)

    @cython.locals(base=Storage)
    cpdef bint may_settle(self) except -1


@cython.locals(path=LazyView)
cpdef list storages_of(list lineage)

cpdef object accessor_along(list lineage, list operands)
