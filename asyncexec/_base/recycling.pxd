cpdef object new_instance(object cls)
