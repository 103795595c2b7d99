cpdef object call_small(object ufunc, object a, object b)
