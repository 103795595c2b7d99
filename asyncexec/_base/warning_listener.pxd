cdef object _warnings_module
cdef dict _listeners, _texts

cpdef list filters_in_force()
cpdef object call_listening(object hear, object context, object function, object arguments)
cdef _take_out(list filters)
