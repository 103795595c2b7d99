# cython: binding=False, boundscheck=False, wraparound=False
"""Calls a ufunc's inner loop on small arrays, where resolving the call would take most of its time."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from numpy cimport npy_intp

from .native cimport *

import operator

import numpy as np

from .loops import inner_loop
from .steps import is_plain

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject *type, cnp.dtype descr, int axes, npy_intp *shape, npy_intp *strides, void *data, int flags,
        PyObject *base,
    )
    object PyArray_Scalar(void *data, cnp.dtype descr, PyObject *base)


cdef enum:
    FLOAT64, FLOAT32, INT64

cdef enum:
    MAX_ELEMENTS = 8192  # the interpreter lock is held throughout, and beyond this nothing is gained
    MIN_ROW = 16  # NumPy gathers shorter rows, which is faster than a call for each
    MAX_UPDATED = 512  # beyond this, the copy costs more than NumPy's call

cdef union Number:
    double float64
    float float32
    int64_t int64

cdef object ndarray = np.ndarray
cdef object float64 = np.dtype(np.float64), float32 = np.dtype(np.float32), int64 = np.dtype(np.int64)
cdef tuple scalar_types = (np.float64, np.float32, np.int64)
cdef frozenset EXACT = frozenset([np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.square])
cdef dict IN_PLACE = {
    operator.iadd: np.add, operator.isub: np.subtract, operator.imul: np.multiply, operator.itruediv: np.divide
}


@cython.final
cdef class Loops:
    """A ufunc's loops for operands of one dtype."""

    cdef CallInfo calls[3]
    cdef list result_dtypes, capsules
    cdef int operand_count
    cdef bint scalar_exponent, may_cut, is_exact

    def __cinit__(self, ufunc):
        self.result_dtypes, self.capsules = [None] * 3, []
        self.operand_count = ufunc.nin
        self.scalar_exponent = ufunc is np.power  # its loop looks at the exponent's stride
        self.is_exact = ufunc in EXACT
        self.may_cut = ufunc not in (np.fmax, np.fmin)  # the sign of their zeros depends on where an array is cut
        if ufunc.nout != 1 or ufunc.signature:
            return
        for kind, dtype in enumerate((float64, float32, int64)):
            try:
                dtypes = ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
            except TypeError:
                continue
            if dtypes[:ufunc.nin] != (dtype,) * ufunc.nin or (self.scalar_exponent and dtype is int64):
                continue
            capsule = inner_loop(ufunc, dtypes) if is_plain(dtypes[ufunc.nin]) else None
            if capsule is not None:
                self.capsules.append(capsule)
                self.calls[kind] = (<CallInfo *>PyCapsule_GetPointer(capsule, CALL_INFO_NAME))[0]
                self.result_dtypes[kind] = dtypes[ufunc.nin]


# NumPy's own ufuncs only, so it never grows. An entry is filled on first use.
cdef dict loops_of = {ufunc: False for ufunc in vars(np).values() if type(ufunc) is np.ufunc}


cdef inline bint read_scalar(object scalar, int kind, Number *number) except -1:
    cdef int overflow = 0
    cdef int64_t whole
    cdef double real
    if type(scalar) is float:
        real = scalar
        if kind == INT64 or (kind == FLOAT32 and not fits_float32(real)):
            return False
    elif type(scalar) is int:
        whole = PyLong_AsLongLongAndOverflow(scalar, &overflow)
        if kind == INT64:
            number.int64 = whole
            return not overflow
        if overflow or not -(<int64_t>1 << 53) <= whole <= <int64_t>1 << 53:
            return False
        real = <double>whole
    elif type(scalar) is scalar_types[kind]:
        cnp.PyArray_ScalarAsCtype(scalar, number)
        return True
    else:
        return False
    if kind == FLOAT64:
        number.float64 = real
    else:
        number.float32 = <float>real
    return True


cdef inline bint read_operand(
    object operand, cnp.ndarray model, int kind, Number *number, char **data, npy_intp *stride, npy_intp *gap
) except -1:
    """``gap`` gets the stride of a matrix's rows."""
    gap[0] = 0
    if type(operand) is not ndarray:
        data[0], stride[0] = <char *>number, 0
        return read_scalar(operand, kind, number)
    cdef cnp.ndarray array = <cnp.ndarray>operand
    if array is not model:
        if cnp.PyArray_DESCR(array) != cnp.PyArray_DESCR(model) or not cnp.PyArray_SAMESHAPE(array, model):
            return False
    data[0] = cnp.PyArray_BYTES(array)
    if cnp.PyArray_NDIM(array) == 1:
        stride[0] = cnp.PyArray_STRIDE(array, 0)
        return stride[0] > 0 and cnp.PyArray_ISALIGNED(array)
    stride[0] = 4 if kind == FLOAT32 else 8
    if cnp.PyArray_NDIM(array) != 2:
        return cnp.PyArray_ISCARRAY_RO(array)
    gap[0] = cnp.PyArray_STRIDE(array, 0)
    if cnp.PyArray_ISCARRAY_RO(array):
        return True
    has_rows = cnp.PyArray_STRIDE(array, 1) == stride[0] and gap[0] >= stride[0] * cnp.PyArray_DIM(array, 1)
    return has_rows and cnp.PyArray_DIM(array, 1) >= MIN_ROW and cnp.PyArray_ISALIGNED(array)


cdef inline bint has_gaps(object operand) noexcept:
    return type(operand) is ndarray and not cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>operand)


cdef inline Loops find_loops(object ufunc):
    found = loops_of.get(ufunc)
    if found is False:
        found = loops_of[ufunc] = Loops(ufunc)
    return <Loops>found


cdef object call_on_scalars(object ufunc, object a, object b):
    """Only for exact operations, whose bits cannot depend on the path that a loop takes for one element."""
    cdef Number numbers[3]
    cdef char *data[3]
    cdef npy_intp strides[3]
    cdef npy_intp length = 1
    cdef int kind, position, count = 1 if b is None else 2
    for kind in range(INT64):
        if type(a) is scalar_types[kind] or type(b) is scalar_types[kind]:
            break
    else:
        return None
    cdef Loops loops = find_loops(ufunc)
    if loops is None or not loops.is_exact or loops.calls[kind].loop == NULL or loops.operand_count != count:
        return None
    if not read_scalar(a, kind, &numbers[0]) or (count == 2 and not read_scalar(b, kind, &numbers[1])):
        return None
    for position in range(3):
        data[position], strides[position] = <char *>&numbers[position], 0
    cdef CallInfo *call = &loops.calls[kind]
    if call.loop(call.context, data, &length, strides, call.auxdata) < 0 or take_flags():
        return None
    return PyArray_Scalar(data[count], <cnp.dtype>loops.result_dtypes[kind], NULL)


cpdef bint update_small(object action, object target, object other) except -1:
    """``action(target, other)``, which is an operator in place. False means that the caller must do that."""
    ufunc = IN_PLACE.get(action)
    if ufunc is None or type(target) is not ndarray or not cnp.PyArray_ISWRITEABLE(target):
        return False
    if cnp.PyArray_SIZE(target) > MAX_UPDATED or (cnp.PyArray_NDIM(target) > 1 and has_gaps(target)):
        return False
    result = call_small(ufunc, target, other)
    if result is None:
        return False
    cdef npy_intp position, size = cnp.PyArray_ITEMSIZE(target), stride = cnp.PyArray_STRIDE(target, 0)
    cdef char *to = cnp.PyArray_BYTES(target)
    cdef char *source = cnp.PyArray_BYTES(result)
    if cnp.PyArray_IS_C_CONTIGUOUS(target):
        memcpy(to, source, cnp.PyArray_NBYTES(result))
    else:  # a vector
        for position in range(cnp.PyArray_DIM(target, 0)):
            if size == 8:
                memcpy(to + position * stride, source + 8 * position, 8)
            else:
                memcpy(to + position * stride, source + 4 * position, 4)
    return True


cpdef object call_small(object ufunc, object a, object b):
    """``ufunc(a, b)``, or ``ufunc(a)`` if ``b`` is None. None means that the caller must ask NumPy itself.

    That is so unless the arrays have one shape and one dtype of float64, float32 and int64, and are vectors,
    matrices with contiguous rows, or C-contiguous. One operand may be a scalar. It is also so if a floating-point flag was raised.
    """
    cdef cnp.ndarray model, result
    cdef int kind, count = 1 if b is None else 2
    cdef char *data[3]
    cdef npy_intp strides[3]
    cdef npy_intp gaps[3]
    cdef npy_intp row, rows = 1, length = 1
    cdef Number number
    if type(a) is ndarray:
        model = <cnp.ndarray>a
    elif type(b) is ndarray:
        model = <cnp.ndarray>b
    else:
        return call_on_scalars(ufunc, a, b)
    cdef void *descr = cnp.PyArray_DESCR(model)
    if descr == <void *>float64:
        kind = FLOAT64
    elif descr == <void *>float32:
        kind = FLOAT32
    elif descr == <void *>int64:
        kind = INT64
    else:
        return None
    cdef int axis, axes = cnp.PyArray_NDIM(model)
    for axis in range(axes):
        length *= cnp.PyArray_DIM(model, axis)
    if axes == 0 or not 0 < length <= MAX_ELEMENTS:
        return None

    cdef Loops loops = find_loops(ufunc)
    if loops is None:
        return None
    cdef CallInfo *call = &loops.calls[kind]
    if call.loop == NULL or loops.operand_count != count or (loops.scalar_exponent and type(b) is ndarray):
        return None
    if not read_operand(a, model, kind, &number, &data[0], &strides[0], &gaps[0]):
        return None
    if count == 2 and not read_operand(b, model, kind, &number, &data[1], &strides[1], &gaps[1]):
        return None
    if axes == 2 and (has_gaps(a) or has_gaps(b)):
        if not loops.may_cut:
            return None
        rows, length = cnp.PyArray_DIM(model, 0), cnp.PyArray_DIM(model, 1)

    dtype = loops.result_dtypes[kind]
    Py_INCREF(dtype)  # the array takes this reference
    result = <cnp.ndarray>PyArray_NewFromDescr(
        <PyTypeObject *>ndarray, <cnp.dtype>dtype, axes, cnp.PyArray_DIMS(model), NULL, NULL, 0, NULL
    )
    data[count], strides[count] = cnp.PyArray_BYTES(result), cnp.PyArray_ITEMSIZE(result)
    # Flags left by earlier code are not cleared first: they only cost one call of NumPy's, which clears them.
    gaps[count] = length * strides[count]
    for row in range(rows):
        # Some loops clear the flags of earlier calls.
        if call.loop(call.context, data, &length, strides, call.auxdata) < 0 or (not loops.is_exact and take_flags()):
            return None
        for axis in range(count + 1):
            data[axis] += gaps[axis]
    return None if loops.is_exact and take_flags() else result
