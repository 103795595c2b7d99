cimport cython

from .._runtime.enqueue cimport make_room
from .apply cimport after_call, apply
from .array cimport Array
from .data_errors cimport errstate_errors, warning_errors
from .state cimport HandleState
from .lazy_views cimport LazyView, accessor_along, storages_of
from .storage cimport Storage

@cython.locals(array=Array)
cpdef object spec_for(object obj)


@cython.final
cdef class Write:
    cdef readonly object name, action, fusion, raises
    cdef readonly bint is_elementwise
    cdef dict _ops

    cdef tuple _errors(self, HandleState target, object arguments, tuple listed)

    @cython.locals(path=LazyView, storage=Storage, given=list, storages=list, position=Py_ssize_t)
    cdef list _apply(self, HandleState target, object arguments, object attrs, object cost, bint fills, object tracer)

    cdef object _op(self, Py_ssize_t roots, Py_ssize_t arguments, object cost, bint replaces)


cdef bint _is_plain(object spec, object arguments) except -1
cdef bint _is_of_numbers(object spec) except -1
cdef bint _covers_storage(LazyView path) except -1
cdef object _source(HandleState handle, list storages, list given)
