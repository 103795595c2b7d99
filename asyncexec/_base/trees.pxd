cimport cython

cdef tuple _BUILT_IN
cdef dict _are_containers

cpdef bint is_container(object cls) except -1


@cython.final
cdef class _Replacement:
    cdef object _kinds, _change
    cdef set _holders
    cdef readonly dict made

    @cython.locals(made=dict)
    cpdef object of(self, object item, int depth)


@cython.final
cdef class _Fold:
    cdef object _leaf, _combine, _is_leaf
    cdef set _seen
    cdef Py_ssize_t _repeats

    cpdef object of(self, object item, tuple path)


cdef bint _opens(object item, object is_leaf) except -1
cdef object _entries(object container)
cdef list _steps(object container)
cdef object _tuple_like(object model, object entries)

@cython.locals(parents=dict, found=list, containers=list, nested=set, holders=set)
cdef set _holders(object root, object kinds, object is_leaf, bint takes_all)
