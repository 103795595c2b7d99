"""ndarrays.py, through NumPy's C interface. That file says what each function does."""

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject* cls, cnp.dtype dtype, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data,
        int flags, PyObject* prototype,
    )
    object PyArray_Scalar(void* data, cnp.dtype dtype, object base)

cdef enum:
    MAX_RANK = 8

COMPILED = True

cdef object FLOAT64 = np.float64, FLOAT32 = np.float32
# The commonest first.
cdef tuple NUMBER_TYPES = tuple([np.dtype(code).type for code in "dlf?iBDIFLqQbhHegG"])


@cython.final
@cython.no_gc
cdef class Lease:
    pass


cdef class Unbuffered:
    def __getbuffer__(self, Py_buffer* buffer, int flags):
        raise TypeError(f"a {type(self).__name__} is no bytes-like object: pass np.asarray() of it")


cdef object _array_like(cnp.ndarray model, char* data, bint writable, object owner):
    cdef cnp.dtype dtype = model.descr
    Py_INCREF(dtype)  # the new array takes this reference
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        &PyArray_Type, dtype, cnp.PyArray_NDIM(model), cnp.PyArray_DIMS(model), cnp.PyArray_STRIDES(model), data,
        cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL,
    )
    cnp.set_array_base(array, owner)
    return array


def match_as_sequence(type cls):
    (<PyTypeObject*>cls).tp_flags |= 1 << 5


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


@cython.final
@cython.no_gc
cdef class _Memory:
    cdef readonly object base
    cdef object __weakref__


cpdef object alias(object array, bint writable):
    cdef _Memory owner = _Memory.__new__(_Memory)
    owner.base = array
    return _array_like(<cnp.ndarray?>array, cnp.PyArray_BYTES(array), writable, owner)


cpdef bint is_plain(object item) noexcept:
    if not cnp.PyArray_CheckExact(item):
        return False
    return cnp.PyTypeNum_ISNUMBER(cnp.PyArray_TYPE(<cnp.ndarray>item)) and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>item)


cpdef bint is_number(object item) noexcept:
    cdef Py_ssize_t position
    for position in range(PyTuple_GET_SIZE(NUMBER_TYPES)):
        if <PyObject *>Py_TYPE(item) == PyTuple_GET_ITEM(NUMBER_TYPES, position):
            return True
    return False


cpdef bint is_writable(object array) except -1:
    return cnp.PyArray_ISWRITEABLE(<cnp.ndarray?>array)


cpdef bint is_stretched(object array) except -1:
    return not cnp.PyArray_ISONESEGMENT(<cnp.ndarray?>array) and 0 in array.strides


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


cdef bint _bounds(cnp.ndarray array, char **low, char **high) noexcept:
    """False if it is empty."""
    cdef Py_ssize_t reach
    cdef int axis
    low[0] = cnp.PyArray_BYTES(array)
    high[0] = low[0] + cnp.PyArray_ITEMSIZE(array)
    for axis in range(cnp.PyArray_NDIM(array)):
        if not cnp.PyArray_DIM(array, axis):
            return False
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        if reach < 0:
            low[0] += reach
        else:
            high[0] += reach
    return True


cpdef bint may_overlap(object first, object second) except -1:
    cdef char *low
    cdef char *high
    cdef char *other_low
    cdef char *other_high
    if not _bounds(<cnp.ndarray?>first, &low, &high) or not _bounds(<cnp.ndarray?>second, &other_low, &other_high):
        return False
    return low < other_high and other_low < high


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


cpdef object call_with(object function, tuple args, object options):
    return function(*args, **options) if options else function(*args)


cpdef int float_kind(object item) noexcept:
    cdef int overflow = 0
    cdef long long whole
    if is_plain(item):
        return 0 if cnp.PyArray_TYPE(item) == cnp.NPY_DOUBLE else 1 if cnp.PyArray_TYPE(item) == cnp.NPY_FLOAT else -1
    if type(item) is int:
        whole = PyLong_AsLongLongAndOverflow(item, &overflow)
        return 3 if not overflow and -(<long long>1 << 53) <= whole <= <long long>1 << 53 else -1
    return 2 if type(item) is float else 0 if type(item) is FLOAT64 else 1 if type(item) is FLOAT32 else -1


cpdef bint broadcasts_to(object item, tuple shape) except -1:
    cdef int back, own = rank(item)
    cdef Py_ssize_t found
    if own > len(shape):
        return False
    for back in range(1, own + 1):
        found = cnp.PyArray_DIM(<cnp.ndarray>item, own - back)
        if found != 1 and found != <Py_ssize_t>shape[len(shape) - back]:
            return False
    return True


cdef struct Selection:
    char *data
    int rank
    cnp.npy_intp shape[MAX_RANK]
    cnp.npy_intp strides[MAX_RANK]


cdef inline bint _select(cnp.ndarray array, object key, Selection *found) except -1:
    """False unless the key has only slices, and Python ints within bounds."""
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t count = PyTuple_GET_SIZE(key) if is_tuple else 1
    cdef Py_ssize_t start, stop, step, length, stride
    cdef int axis, overflow = 0
    cdef PyObject *entry
    if not 0 < count <= cnp.PyArray_NDIM(array) <= MAX_RANK:
        return False
    found.data, found.rank = cnp.PyArray_BYTES(array), 0
    for axis in range(cnp.PyArray_NDIM(array)):
        length, stride = cnp.PyArray_DIM(array, axis), cnp.PyArray_STRIDE(array, axis)
        if axis < count:
            entry = PyTuple_GET_ITEM(key, axis) if is_tuple else <PyObject *>key
            if type(<object>entry) is int:
                start = PyLong_AsLongLongAndOverflow(<object>entry, &overflow)
                if overflow or not -length <= start < length:
                    return False
                found.data += stride * (start + length if start < 0 else start)
                continue
            if type(<object>entry) is not slice:
                return False
            PySlice_Unpack(<object>entry, &start, &stop, &step)
            length = PySlice_AdjustIndices(length, &start, &stop, step)
            if length:
                found.data += stride * start
                stride *= step
        found.shape[found.rank], found.strides[found.rank] = length, stride
        found.rank += 1
    return True


cpdef object item_at(object array, object key):
    cdef Selection found
    if not is_plain(array) or not _select(<cnp.ndarray>array, key, &found):
        return array[key]
    cdef cnp.dtype dtype = (<cnp.ndarray>array).descr
    if not found.rank:
        return PyArray_Scalar(found.data, dtype, array)
    Py_INCREF(dtype)  # the new array takes this reference
    cdef cnp.ndarray view = PyArray_NewFromDescr(
        &PyArray_Type, dtype, found.rank, found.shape, found.strides, found.data,
        cnp.PyArray_FLAGS(<cnp.ndarray>array) & ~cnp.NPY_ARRAY_OWNDATA, NULL,
    )
    cnp.set_array_base(view, array)
    return view


cpdef int set_at(object array, object key, object value) except -1:
    cdef Selection found
    if (type(value) is float or type(value) is FLOAT64) and float_kind(array) == 0 and cnp.PyArray_ISBEHAVED(array):
        if _select(<cnp.ndarray>array, key, &found) and not found.rank:
            (<double *>found.data)[0] = PyFloat_AS_DOUBLE(value)
            return 0
    array[key] = value
    return 0
