cpdef object check_cancelled()
cdef bint _is_cleaning_up(object frame) except -1
