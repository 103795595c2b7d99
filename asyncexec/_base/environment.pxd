cimport cython
from libc.stdint cimport uint64_t

from .thread_modes cimport float_mode, has_users_allocator
from .warning_listener cimport filters_in_force

cdef object _warnings_module


@cython.final
cdef class Environment:
    cdef readonly uint64_t float_mode
    cdef readonly bint has_users_allocator, may_raise
    cdef list _filters
    cdef set _shown
    cdef object _showwarning, _sink

    @cython.locals(position=Py_ssize_t)
    cpdef bint has_warnings_in_force(self) except -1


cdef Environment _latest

cdef object _sink()

@cython.locals(found=Environment, is_same=bint)
cpdef Environment current_environment()

@cython.locals(made=Environment)
cpdef Environment with_float_mode_of(Environment environment, Environment other)

cpdef bint is_catching_warnings() except -1
