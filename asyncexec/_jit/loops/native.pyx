# cython: binding=False, boundscheck=False, wraparound=False, cdivision=True
"""Enters a compiled loop, serves it while it runs, and turns what it leaves into Python's objects.

Its parts are included rather than imported, so that they compile as one module.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject, PyObject_GenericSetAttr, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.pystate cimport PyThreadState
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_GetItem
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc cimport math
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, memset
from numpy cimport npy_intp

from ..._fusion.native cimport *

import itertools
import types

import numpy as np

cnp.import_array()

IS_COMPILED = True


cdef extern from "objects.h":
    PyThreadState *PyEval_SaveThread() nogil
    void PyEval_RestoreThread(PyThreadState *)
    PyObject *plain_attribute(object owner, object name, bint wants_method, bint is_written) except? NULL
    object array_over(int typenum, int axes, npy_intp *shape, npy_intp *strides, char *data, int flags)
    void give_memory_to(cnp.ndarray array, object handler)
    void *malloc_handler()
    bint has_usual_float_mode()
    bint is_ordinary(cnp.ndarray array)
    object PyArray_Scalar(void *data, cnp.dtype descr, PyObject *base)


include "heap.pxi"
include "kernels.pxi"
include "cursor.pxi"
include "forms.pxi"
include "gate.pxi"
