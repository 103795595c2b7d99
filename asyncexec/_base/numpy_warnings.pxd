from .call_site cimport user_site

cdef dict _logged, _logging_states

cpdef object call_for_user(object function, object arguments, object site)
cpdef object errstate_in(object context)
