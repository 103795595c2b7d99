cimport cython

from .formulas cimport Operations


@cython.final
cdef class Op:
    cdef readonly object function, name, enqueue, kernel, aliases, needs_plan, run
    cdef readonly int kind, takes, growth, scalar_code
    cdef readonly double weight
    cdef readonly bint fuses, data_decide, is_query
    cdef readonly dict roles
    cdef public tuple positional_roles
    cdef public bint is_simple
    cdef public object loop
    cdef public Operations operations
    cdef public Op square
