from .._base.call_site cimport user_frame

cdef dict _OPCODES

cdef object _caller()
cdef str _module(object frame)
cdef bint _is_running(object frame, str instruction) except -1
cdef bint _is_lost_on_pandas(object handle, object frame) except -1
