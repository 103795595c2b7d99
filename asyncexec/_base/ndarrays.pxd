cdef class Lease:
    cdef readonly object buffer

cdef class Unbuffered:
    pass


cpdef object lease(object buffer)
cpdef object leased_buffer(object array)
cpdef object rebase(object view, object old, object new)
cpdef object alias(object array, bint writable)
cpdef bint is_plain(object item) noexcept
cpdef bint is_number(object item) noexcept
cpdef bint is_writable(object array) except -1
cpdef bint is_stretched(object array) except -1
cpdef bint is_same_view(object first, object second) except -1
cpdef bint may_overlap(object first, object second) except -1
cpdef bint is_row_major(object item) noexcept
cpdef Py_ssize_t length(object array, int axis) noexcept
cpdef Py_ssize_t elements(object item) noexcept
cpdef int rank(object item) noexcept
cpdef Py_ssize_t last_length(object item) noexcept
cpdef double broadcast_elements(object first, object second) noexcept
cpdef bint is_inexact(object item) noexcept
cpdef object call_one(object function, object first)
cpdef object call_two(object function, object first, object second)
cpdef object call_with(object function, tuple args, object options)
cpdef int float_kind(object item) noexcept
cpdef bint broadcasts_to(object item, tuple shape) except -1
cpdef object item_at(object array, object key)
cpdef int set_at(object array, object key, object value) except -1
