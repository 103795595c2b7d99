"""thread_modes.py, through the processor's own register and NumPy's C interface. That file says what each does."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport strcmp

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMem_Handler:
        char name[127]

    PyObject *PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()


cpdef uint64_t float_mode() noexcept:
    return get_float_mode()


cpdef uint64_t swap_float_mode(uint64_t mode) noexcept:
    return exchange_float_mode(mode)


cpdef bint has_users_allocator() except -1:
    handler = PyDataMem_GetHandler()
    if <PyObject *>handler == PyDataMem_DefaultHandler:
        return False
    return strcmp((<PyDataMem_Handler *>PyCapsule_GetPointer(handler, "mem_handler")).name, "asyncexec_pool") != 0
