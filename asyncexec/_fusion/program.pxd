cdef class Program:
    cdef readonly tuple input_types, instructions, outputs
    cdef object _lowered, _kernel
    cdef dict _variants, _loops

    cpdef object run(
        self, object domain, object inputs, object outputs, object team=*, object control=*, bint jit=*, object notify=*,
        object ignore=*,
    )
    cdef object _generated_kernel(self, object run)
