from .call_site cimport user_site

cdef object _errstate
cdef dict _logged, _logging_states

cpdef object call_for_user(object function, object arguments, object site)
cdef object _call_logging(object state, object function, object arguments)
cpdef bint is_catching_warnings() except -1
cpdef object current_errstate()
cpdef object errstate_in(object context)
