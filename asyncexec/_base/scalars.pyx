"""scalars.py, through NumPy's C interface. That file says what each function does."""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport fabs

import operator

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayscalars.h":
    """
    static PyObject *new_float64(double value) {
        PyObject *scalar = PyArrayScalar_New(Double);
        if (scalar) PyArrayScalar_ASSIGN(scalar, Double, value);
        return scalar;
    }
    """
    object new_float64(double value)
    object PyArray_Scalar(void* data, cnp.dtype dtype, object base)

OPERATORS = (
    None, operator.add, operator.sub, operator.mul, operator.truediv,
    operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne,
)

cdef enum:
    ADD = 1, SUB, MUL, DIV, LT, LE, GT, GE, EQ, NE

cdef object FLOAT64 = np.float64, TRUE = np.True_, FALSE = np.False_


@cython.cdivision(True)
cpdef object operate(int code, object first, object second):
    if type(first) is FLOAT64:
        if type(second) is not FLOAT64 and type(second) is not float:
            return None
    elif type(first) is not float or type(second) is not FLOAT64:
        return None
    cdef double a = PyFloat_AS_DOUBLE(first), b = PyFloat_AS_DOUBLE(second), result
    if not code or a != a or b != b:
        return None
    if code >= LT:
        return TRUE if _compare(code, a, b) else FALSE
    result = a + b if code == ADD else a - b if code == SUB else a * b if code == MUL else a / b
    # Under some rounding modes an overflow gives the largest number, and an underflow the smallest normal one.
    return new_float64(result) if DBL_MIN < fabs(result) < DBL_MAX else None


cdef inline bint _compare(int code, double a, double b) noexcept:
    if code == LT or code == GE:
        return (a < b) == (code == LT)
    if code == GT or code == LE:
        return (a > b) == (code == GT)
    return (a == b) == (code == EQ)


cpdef object element_at(object array, object key):
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t count = PyTuple_GET_SIZE(key) if is_tuple else 1, axis, index, length
    cdef PyObject *entry
    cdef int overflow = 0
    if not cnp.PyArray_CheckExact(array) or count != cnp.PyArray_NDIM(<cnp.ndarray>array):
        return None
    cdef char *data = cnp.PyArray_BYTES(<cnp.ndarray>array)
    for axis in range(count):
        entry = PyTuple_GET_ITEM(key, axis) if is_tuple else <PyObject *>key
        if type(<object>entry) is not int:
            return None
        index, length = PyLong_AsLongLongAndOverflow(<object>entry, &overflow), cnp.PyArray_DIM(<cnp.ndarray>array, axis)
        if overflow or not -length <= index < length:
            return None
        data += cnp.PyArray_STRIDE(<cnp.ndarray>array, axis) * (index + length if index < 0 else index)
    if cnp.PyArray_TYPE(<cnp.ndarray>array) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>array):
        return new_float64((<double *>data)[0])
    return PyArray_Scalar(data, (<cnp.ndarray>array).descr, array)


cpdef object context_value(object variable):
    return get_value(variable)
