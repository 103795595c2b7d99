cimport cython

from .._array.op cimport Op
from .._array.ready.functions cimport call, call_ufunc
from .._array.ready.indexing cimport get_item
from .._array.ready.writes cimport set_item
from .._array.state cimport HandleState
from .methods cimport Methods, reshaped

cdef dict OPS, _UFUNC_METHODS, _UFUNC_OPS
cdef object _RESHAPE


cdef class Handle(Methods):
    pass


cdef bint _is_own_view(Handle handle, Handle other) except -1
