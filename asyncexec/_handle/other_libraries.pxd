from .._base.call_site cimport user_frame

cdef dict _OPCODES

cdef object _caller()
cdef str _module(object frame)
cdef bint _is_running(object frame, str instruction) except -1
cdef _refuse_scalar_for_pandas(object handle, object frame)
