from .environment cimport current_environment

cdef dict _is_library

cpdef object user_frame()
cdef bint _is_library_file(str filename) except -1
cpdef tuple user_site()
