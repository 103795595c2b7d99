"""ndarrays.py, through NumPy's C interface. That file says what each function does."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject* cls, cnp.dtype dtype, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data,
        int flags, PyObject* prototype,
    )

COMPILED = True

cdef object FLOAT64 = np.float64
cdef frozenset NUMBER_TYPES = frozenset(
    [np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]]
)


@cython.final
@cython.no_gc
cdef class Lease:
    pass


cdef object _array_like(cnp.ndarray model, char* data, bint writable, object owner):
    cdef cnp.dtype dtype = model.descr
    Py_INCREF(dtype)  # the new array takes this reference
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        &PyArray_Type, dtype, cnp.PyArray_NDIM(model), cnp.PyArray_DIMS(model), cnp.PyArray_STRIDES(model), data,
        cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL,
    )
    cnp.set_array_base(array, owner)
    return array


cpdef object lease(object buffer):
    cdef Lease owner = Lease.__new__(Lease)
    owner.buffer = buffer
    return _array_like(<cnp.ndarray?>buffer, cnp.PyArray_BYTES(buffer), True, owner)


cpdef object leased_buffer(object array):
    cdef PyObject* owner = cnp.PyArray_BASE(array) if cnp.PyArray_CheckExact(array) else NULL
    return (<Lease>owner).buffer if owner != NULL and type(<object>owner) is Lease else None


cpdef object rebase(object view, object old, object new):
    cdef Py_ssize_t offset = cnp.PyArray_BYTES(<cnp.ndarray?>view) - cnp.PyArray_BYTES(<cnp.ndarray?>old)
    return _array_like(view, cnp.PyArray_BYTES(<cnp.ndarray?>new) + offset, cnp.PyArray_ISWRITEABLE(view), new)


cpdef object writable_alias(object array):
    return _array_like(<cnp.ndarray?>array, cnp.PyArray_BYTES(array), True, (array,))


cpdef bint is_plain(object item) noexcept:
    if not cnp.PyArray_CheckExact(item):
        return False
    return cnp.PyTypeNum_ISNUMBER(cnp.PyArray_TYPE(<cnp.ndarray>item)) and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>item)


cpdef bint is_number(object item) noexcept:
    return type(item) is FLOAT64 or type(item) in NUMBER_TYPES


cpdef bint is_same_view(object first, object second) except -1:
    cdef cnp.ndarray one = <cnp.ndarray?>first, other = <cnp.ndarray?>second
    cdef int axis
    if cnp.PyArray_BYTES(one) != cnp.PyArray_BYTES(other) or cnp.PyArray_TYPE(one) != cnp.PyArray_TYPE(other):
        return False
    if not cnp.PyArray_SAMESHAPE(one, other):
        return False
    for axis in range(cnp.PyArray_NDIM(one)):
        if cnp.PyArray_STRIDE(one, axis) != cnp.PyArray_STRIDE(other, axis):
            return False
    return True


cpdef bint is_row_major(object item) noexcept:
    cdef Py_ssize_t inner = 0, stride
    cdef int axis
    for axis in reversed(range(rank(item))):
        stride = cnp.PyArray_STRIDE(<cnp.ndarray>item, axis)
        if stride and cnp.PyArray_DIM(<cnp.ndarray>item, axis) > 1:
            if stride <= inner:
                return False
            inner = stride
    return True


cpdef Py_ssize_t length(object array, int axis) noexcept:
    return cnp.PyArray_DIM(<cnp.ndarray>array, axis) if 0 <= axis < rank(array) else 1


cpdef Py_ssize_t elements(object item) noexcept:
    cdef Py_ssize_t count = 1
    cdef int axis
    for axis in range(rank(item)):
        count *= cnp.PyArray_DIM(<cnp.ndarray>item, axis)
    return count


cpdef int rank(object item) noexcept:
    return cnp.PyArray_NDIM(<cnp.ndarray>item) if cnp.PyArray_CheckExact(item) else 0


cpdef Py_ssize_t last_length(object item) noexcept:
    return cnp.PyArray_DIM(<cnp.ndarray>item, rank(item) - 1) if rank(item) else 1


cpdef double broadcast_elements(object first, object second) noexcept:
    cdef int first_rank = rank(first), second_rank = rank(second), back
    cdef double count = 1
    for back in range(1, max(first_rank, second_rank) + 1):
        count *= max(
            cnp.PyArray_DIM(<cnp.ndarray>first, first_rank - back) if back <= first_rank else 1,
            cnp.PyArray_DIM(<cnp.ndarray>second, second_rank - back) if back <= second_rank else 1,
        )
    return count


cpdef bint is_inexact(object item) noexcept:
    return cnp.PyArray_CheckExact(item) and cnp.PyArray_TYPE(<cnp.ndarray>item) in (
        cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_CFLOAT, cnp.NPY_CDOUBLE
    )


cpdef object call_one(object function, object first):
    return function(first)


cpdef object call_two(object function, object first, object second):
    return function(first, second)


cpdef object call_three(object function, object first, object second, object third):
    return function(first, second, third)


cpdef object call_with(object function, tuple args, object options):
    return function(*args, **options) if options else function(*args)
