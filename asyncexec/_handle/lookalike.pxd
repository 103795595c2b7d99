from .._array.state cimport HandleState
from .._base.ndarrays cimport is_number
from .conversions cimport Conversions

cdef object _NDARRAY


cdef class Lookalike(Conversions):
    pass


cdef object _numpy_class(HandleState handle)
cdef object _laid_out(HandleState handle)
