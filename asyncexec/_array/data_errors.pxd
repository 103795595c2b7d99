from .._base.environment cimport current_environment
from .._base.numpy_warnings cimport current_errstate
from .._placement.scope cimport Scope
from .._scheduler.node cimport Value

cdef object _DEFAULT_ERRSTATE
cdef dict _doubts

cpdef tuple errstate_errors(object errstate)
cpdef tuple warning_errors()
cpdef note_doubts(tuple errors, list operands, list results)
cpdef tuple doubts_about(Value value)
cpdef raise_if_expected(tuple errors, Value value, Scope scope)
