cdef object _member(object cls, str name)
