cimport cython

from .._placement.scope cimport Scope
from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value
from .._array.apply cimport apply
from .._array.array cimport operand
from .._array.pacing cimport note_look
from .._array.ready cimport Rule, call, compute, compute_into, get_item, set_item, update
from .._array.state cimport HandleState

cdef object current_scope
cdef dict FUNCTION_RULES, MEMBERS, OPERATORS, UFUNC_RULES
cdef Rule _ADD, _SUB, _MUL, _TRUEDIV, _FLOORDIV, _MOD, _POW, _MATMUL, _AND, _OR, _XOR, _LSHIFT, _RSHIFT
cdef Rule _LT, _LE, _GT, _GE, _EQ, _NE, _NEG, _POS, _ABS, _INVERT


cdef class Handle(HandleState):
    cdef HandleState _blank(self)


@cython.locals(handle=Handle)
cpdef Handle blank_handle()

@cython.locals(handle=Handle)
cpdef Handle wrap(Value value)

cpdef HandleState wrap_fresh(object result, Runtime runtime)
cdef object _forward(Handle handle, Rule rule, str name, object other)
cdef object _reflected(Handle handle, Rule rule, str name, object other)
cdef object _in_place(Handle handle, Rule rule, str name, object action, object other)
cdef object _unary(Handle handle, Rule rule, str name)
cdef object _function(Handle handle, object function, tuple args, object options)
cdef object _method(Handle handle, Rule rule, object method, object function, tuple args, object options)

@cython.locals(scope=Scope)
cdef _look_at(Handle handle)
cdef object _number(Handle handle)
cdef object _copy(Handle handle, object dtype)
