from .._array.apply cimport apply
from .._array.array cimport operand
from .._array.op cimport Op
from .._array.ready.elementwise cimport compute
from .._array.ready.writes cimport update
from .._array.state cimport HandleState, wrap
from .lookalike cimport Lookalike

cdef Op _ADD, _IADD, _SUB, _ISUB, _MUL, _IMUL, _TRUEDIV, _ITRUEDIV, _FLOORDIV, _IFLOORDIV, _MOD, _IMOD, _POW, _IPOW
cdef Op _MATMUL, _IMATMUL, _AND, _IAND, _OR, _IOR, _XOR, _IXOR, _LSHIFT, _ILSHIFT, _RSHIFT, _IRSHIFT, _LT, _LE, _GT
cdef Op _GE, _EQ, _NE, _NEG, _POS, _ABS, _INVERT


cdef class Operators(Lookalike):
    pass


cdef object _forward(HandleState handle, Op op, object other)
cdef object _reflected(HandleState handle, Op op, object other)
cdef object _in_place(HandleState handle, Op op, object other)
cdef object _unary(HandleState handle, Op op)
