cimport cython

from .._runtime.enqueue cimport make_room
from .._array.apply cimport after_call, apply
from .._array.array cimport Array
from .handle cimport Handle
from .._array.lazy_views cimport LazyView, accessor_along, storages_of
from .._array.storage cimport Storage

@cython.locals(array=Array)
cpdef object spec_for(object obj)


@cython.final
cdef class Write:
    cdef readonly object name, action, fusion
    cdef dict _ops

    @cython.locals(path=LazyView, storage=Storage, given=list, storages=list, position=Py_ssize_t)
    cdef list _apply(self, Handle target, object arguments, object attrs, object cost, object tracer)

    cdef object _op(self, Py_ssize_t roots, Py_ssize_t arguments, object cost)


cdef object _source(Handle handle, list storages, list given)
