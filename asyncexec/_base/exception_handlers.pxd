cdef str _OWN_FOLDER
cdef dict _positions

cdef bint _is_own(object frame) except -1
cdef object _first_caller(object inside)
cdef object _position(object frame)
