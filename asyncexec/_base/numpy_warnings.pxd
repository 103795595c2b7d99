cimport cython

from .call_site cimport user_site
from .warning_listener cimport call_listening

cdef object _errstate
cdef int _MOST_ATTEMPTS
cdef dict _calls, _logging_states


@cython.final
cdef class _Heard:
    cdef readonly list heard
    cdef object site
    cdef bint has_raised

    @cython.locals(attempt=int)
    cdef object run(self, object state, object function, object arguments)


cpdef object call_for_user(object function, object arguments, object site)

@cython.locals(call=_Heard)
cpdef object call_in_errstate(object state, object function, object arguments, object site)

cpdef object current_errstate()
cpdef object errstate_in(object context)
