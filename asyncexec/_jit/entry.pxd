cdef object _monitoring, _get_trace
cdef list _cancellable

cpdef bint is_watched() except -1
