# cython: binding=False, boundscheck=False, wraparound=False, cdivision=True
"""Walks a program block by block, on several threads, without the interpreter lock.

Its parts are included rather than imported, so that they compile as one module and calls between them are inlined.
"""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from numpy cimport npy_intp

from .._base.thread_modes cimport exchange_float_mode, get_float_mode
from .native cimport *

import numpy as np

from . import steps as _steps

cnp.import_array()

include "records.pxi"
include "blocks.pxi"
include "work_stealing.pxi"
include "kernel.pxi"
include "operands.pxi"
include "tiling.pxi"
include "run.pxi"
