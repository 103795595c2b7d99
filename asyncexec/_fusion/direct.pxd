cpdef object call_small(object ufunc, object a, object b)
cpdef bint update_small(object action, object target, object other) except -1
