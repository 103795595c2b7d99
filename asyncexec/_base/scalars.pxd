cpdef object operate(int code, object first, object second)
cpdef object element_at(object array, object key)
cpdef object context_value(object variable)
