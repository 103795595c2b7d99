cimport cython


@cython.final
cdef class DeviceState:
    cdef object __weakref__
    cdef public object runtime, device, driver, pool, copy_pool, copied_values, _types
    cdef dict _recent_types

    cpdef ArrayType type_of(self, object array)
    cpdef ArrayType plain_type(self, object shape, object dtype)
    cpdef ArrayType scalar_type(self, object dtype)


@cython.final
cdef class ArrayType:
    cdef object __weakref__
    cdef readonly object shape, dtype, runtime, nbytes, spec
    cdef readonly DeviceState home, memory
    cdef readonly bint pinned, scalar, known, portable, in_host_memory


@cython.final
cdef class Plan:
    cdef public object op, attrs, pool, kernel, check, raises, claim, fusable, ufunc
    cdef public DeviceState home, source
    cdef public tuple types, copies, warnings
    cdef public double cost, strided_cost, unit_cost
    cdef public int kind, mutates, targets
    cdef public bint is_opaque, pure, tolerant, is_view, may_inline, is_heavy_blas, is_short, is_long
    cdef public bint runs_users_code, replaces_target, is_assignment
