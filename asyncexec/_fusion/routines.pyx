# cython: binding=False, boundscheck=False, wraparound=False, cdivision=True
"""Calls that cannot be fused, and on which NumPy spends far longer than their memory traffic takes.

Each gives NumPy's result, with its bits and layout, or else None, and the caller must then ask NumPy. They take plain
arrays of numbers only.
"""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.pystate cimport PyThreadState
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from numpy cimport npy_intp

from .native cimport *

import numpy as np

cnp.import_array()


cdef extern from "Python.h" nogil:
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *state)


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject *type, cnp.dtype descr, int axes, npy_intp *shape, npy_intp *strides, void *data, int flags,
        PyObject *base,
    )
    npy_intp PyArray_CountNonzero(cnp.ndarray array)


cdef extern from "routines.h" nogil:
    bint gather_items(
        char *to, char *source, npy_intp size, npy_intp count, int axes, int64_t **indices, npy_intp *lengths,
        npy_intp *strides,
    )
    npy_intp compress_items(char *to, npy_intp room, char *source, npy_intp size, char *mask, npy_intp count)
    void sum_middle(char *to, char *source, npy_intp size, npy_intp outer, npy_intp middle, npy_intp inner)


cdef enum:
    MAX_AXES = 8
    # Beside a busy thread, getting the interpreter back would take far longer than a call on fewer bytes.
    WORTH_RELEASING = 400_000

cdef object ndarray = np.ndarray


cdef inline bint is_plain(object array) noexcept:
    if type(array) is not ndarray or cnp.PyArray_TYPE(array) > cnp.NPY_CDOUBLE or not cnp.PyArray_ISNOTSWAPPED(array):
        return False
    return 0 < cnp.PyArray_NDIM(array) <= MAX_AXES and cnp.PyArray_SIZE(array) > 0


cdef inline bint is_dense(object array) noexcept:
    return is_plain(array) and cnp.PyArray_ISCARRAY_RO(array)


cdef inline cnp.ndarray new_like(cnp.ndarray model, int axes, npy_intp *shape):
    Py_INCREF(model.descr)  # the array takes this reference
    return PyArray_NewFromDescr(<PyTypeObject *>ndarray, model.descr, axes, shape, NULL, NULL, 0, NULL)


cdef inline npy_intp product(cnp.ndarray array, int first, int end) noexcept:
    cdef npy_intp count = 1
    for first in range(first, end):
        count *= cnp.PyArray_DIM(array, first)
    return count


cdef inline PyThreadState *release_for(cnp.ndarray array) noexcept:
    return PyEval_SaveThread() if cnp.PyArray_NBYTES(array) >= WORTH_RELEASING else NULL


cdef inline void reacquire(PyThreadState *state) noexcept nogil:
    if state != NULL:
        PyEval_RestoreThread(state)


def roll(array, shift, int axis):
    """``np.roll(array, shift, axis)``, for one axis that is not negative."""
    if not is_dense(array) or not 0 <= axis < cnp.PyArray_NDIM(array):
        return None
    cdef cnp.ndarray result = new_like(array, cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array))
    cdef npy_intp step = product(array, axis + 1, cnp.PyArray_NDIM(array)) * cnp.PyArray_ITEMSIZE(array)
    cdef npy_intp whole = step * cnp.PyArray_DIM(array, axis), total = cnp.PyArray_NBYTES(array)
    cdef npy_intp start = 0, wrapped = step * <npy_intp>(int(shift) % <object>cnp.PyArray_DIM(array, axis))
    cdef char *to = cnp.PyArray_BYTES(result)
    cdef char *source = cnp.PyArray_BYTES(array)
    cdef PyThreadState *state = release_for(result)
    while start < total:
        memcpy(to + start, source + start + whole - wrapped, wrapped)
        memcpy(to + start + wrapped, source + start, whole - wrapped)
        start += whole
    reacquire(state)
    return result


def gather(array, *indices):
    """``array[indices]``, for arrays of int64 that have one shape. An index out of bounds gives None."""
    cdef int axis, axes = len(indices), result_axes
    cdef npy_intp shape[2 * MAX_AXES]
    cdef int64_t *pointers[MAX_AXES]
    if not is_plain(array) or not 0 < axes <= cnp.PyArray_NDIM(array):
        return None
    if axes < cnp.PyArray_NDIM(array) and not is_dense(array):
        return None
    for axis, index in enumerate(indices):
        if not is_dense(index) or cnp.PyArray_TYPE(index) != cnp.NPY_INT64 or not cnp.PyArray_SAMESHAPE(index, indices[0]):
            return None
        pointers[axis] = <int64_t *>cnp.PyArray_BYTES(index)
    result_axes = cnp.PyArray_NDIM(indices[0])
    memcpy(shape, cnp.PyArray_DIMS(indices[0]), result_axes * sizeof(npy_intp))
    for axis in range(axes, cnp.PyArray_NDIM(array)):
        shape[result_axes] = cnp.PyArray_DIM(array, axis)
        result_axes += 1
    cdef cnp.ndarray source = array, result = new_like(array, result_axes, shape)
    cdef npy_intp size = product(source, axes, cnp.PyArray_NDIM(source)) * cnp.PyArray_ITEMSIZE(source)
    cdef npy_intp count = cnp.PyArray_SIZE(indices[0])
    cdef PyThreadState *state = release_for(indices[0])
    cdef bint is_within = gather_items(
        cnp.PyArray_BYTES(result), cnp.PyArray_BYTES(source), size, count, axes, pointers, cnp.PyArray_DIMS(source),
        cnp.PyArray_STRIDES(source),
    )
    reacquire(state)
    return result if is_within else None


def compress(array, mask):
    """``array[mask]``, for a mask of the same shape."""
    if not is_dense(array) or not is_dense(mask) or cnp.PyArray_TYPE(mask) != cnp.NPY_BOOL:
        return None
    if not cnp.PyArray_SAMESHAPE(array, mask):
        return None
    cdef npy_intp count = cnp.PyArray_SIZE(mask), selected = PyArray_CountNonzero(mask)
    cdef cnp.ndarray source = array, flags = mask, result = new_like(array, 1, &selected)
    cdef PyThreadState *state = release_for(source)
    cdef npy_intp found = compress_items(
        cnp.PyArray_BYTES(result), selected, cnp.PyArray_BYTES(source), cnp.PyArray_ITEMSIZE(source),
        cnp.PyArray_BYTES(flags), count,
    )
    reacquire(state)
    return result if found == selected else None  # or another thread has changed the mask


def sum_over(array, int first, int last, bint keeps_axes):
    """The sum of floats over the axes from ``first`` to ``last``, after which come others of several elements.

    NumPy adds those in order, with a call of its loop for each short row. A floating-point flag gives None.
    """
    if not is_dense(array) or cnp.PyArray_TYPE(array) not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        return None
    cdef int axis, axes = cnp.PyArray_NDIM(array), result_axes = 0
    if not 0 <= first <= last < axes or product(array, last + 1, axes) < 2:
        return None
    cdef npy_intp shape[MAX_AXES]
    for axis in range(axes):
        if keeps_axes or not first <= axis <= last:
            shape[result_axes] = 1 if first <= axis <= last else cnp.PyArray_DIM(array, axis)
            result_axes += 1
    cdef cnp.ndarray source = array, result = new_like(array, result_axes, shape)
    cdef npy_intp outer = product(source, 0, first), inner = product(source, last + 1, axes)
    cdef npy_intp middle = product(source, first, last + 1)
    cdef PyThreadState *state = release_for(source)
    take_flags()
    sum_middle(cnp.PyArray_BYTES(result), cnp.PyArray_BYTES(source), cnp.PyArray_ITEMSIZE(source), outer, middle, inner)
    cdef int flags = take_flags()
    reacquire(state)
    return None if flags else result
