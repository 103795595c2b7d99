"""A handle's operators. Each tries the ready path, and then has its op enqueued."""

# What an op gives has no type.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Self

from .._array.apply import apply
from .._array.array import operand
from .._array.op import Op
from .._array.ready.elementwise import compute
from .._array.ready.functions import call
from .._array.ready.writes import update
from .._array.state import SCALAR, HandleState, wrap
from .._ops.table import OPS
from .lookalike import hash_of
from .protocols import binary_operator, in_place_operator

if TYPE_CHECKING:
    from .declared import *  # noqa: F403 (Cython refuses the name from a second module)
else:
    from .lookalike import Lookalike

_ADD, _IADD = OPS[operator.add], OPS[operator.iadd]
_SUB, _ISUB = OPS[operator.sub], OPS[operator.isub]
_MUL, _IMUL = OPS[operator.mul], OPS[operator.imul]
_TRUEDIV, _ITRUEDIV = OPS[operator.truediv], OPS[operator.itruediv]
_FLOORDIV, _IFLOORDIV = OPS[operator.floordiv], OPS[operator.ifloordiv]
_MOD, _IMOD = OPS[operator.mod], OPS[operator.imod]
_POW, _IPOW = OPS[operator.pow], OPS[operator.ipow]
_MATMUL, _IMATMUL = OPS[operator.matmul], OPS[operator.imatmul]
_AND, _IAND = OPS[operator.and_], OPS[operator.iand]
_OR, _IOR = OPS[operator.or_], OPS[operator.ior]
_XOR, _IXOR = OPS[operator.xor], OPS[operator.ixor]
_LSHIFT, _ILSHIFT = OPS[operator.lshift], OPS[operator.ilshift]
_RSHIFT, _IRSHIFT = OPS[operator.rshift], OPS[operator.irshift]
_LT = OPS[operator.lt]
_LE = OPS[operator.le]
_GT = OPS[operator.gt]
_GE = OPS[operator.ge]
_EQ = OPS[operator.eq]
_NE = OPS[operator.ne]
_NEG = OPS[operator.neg]
_POS = OPS[operator.pos]
_ABS = OPS[operator.abs]
_INVERT = OPS[operator.invert]
_DIVMOD = OPS[divmod]


class Operators(Lookalike):
    """The part of ``Handle`` that Python's operators call."""

    __slots__ = ()

    def __add__(self, other: Any) -> Self:
        return _forward(self, _ADD, other)

    def __radd__(self, other: Any) -> Self:
        return _reflected(self, _ADD, other)

    def __iadd__(self, other: Any) -> Self:
        return _in_place(self, _IADD, other)

    def __sub__(self, other: Any) -> Self:
        return _forward(self, _SUB, other)

    def __rsub__(self, other: Any) -> Self:
        return _reflected(self, _SUB, other)

    def __isub__(self, other: Any) -> Self:
        return _in_place(self, _ISUB, other)

    def __mul__(self, other: Any) -> Self:
        return _forward(self, _MUL, other)

    def __rmul__(self, other: Any) -> Self:
        return _reflected(self, _MUL, other)

    def __imul__(self, other: Any) -> Self:
        return _in_place(self, _IMUL, other)

    def __truediv__(self, other: Any) -> Self:
        return _forward(self, _TRUEDIV, other)

    def __rtruediv__(self, other: Any) -> Self:
        return _reflected(self, _TRUEDIV, other)

    def __itruediv__(self, other: Any) -> Self:
        return _in_place(self, _ITRUEDIV, other)

    def __floordiv__(self, other: Any) -> Self:
        return _forward(self, _FLOORDIV, other)

    def __rfloordiv__(self, other: Any) -> Self:
        return _reflected(self, _FLOORDIV, other)

    def __ifloordiv__(self, other: Any) -> Self:
        return _in_place(self, _IFLOORDIV, other)

    def __mod__(self, other: Any) -> Self:
        return _forward(self, _MOD, other)

    def __rmod__(self, other: Any) -> Self:
        return _reflected(self, _MOD, other)

    def __imod__(self, other: Any) -> Self:
        return _in_place(self, _IMOD, other)

    def __pow__(self, other: Any, modulo: None = None) -> Self:
        return _forward(self, _POW, other if modulo is None else _refuse_modulo())

    def __rpow__(self, other: Any, modulo: None = None) -> Self:
        return _reflected(self, _POW, other if modulo is None else _refuse_modulo())

    def __ipow__(self, other: Any) -> Self:  # type: ignore[misc]
        return _in_place(self, _IPOW, other)

    def __matmul__(self, other: Any) -> Self:
        return _forward(self, _MATMUL, other)

    def __rmatmul__(self, other: Any) -> Self:
        return _reflected(self, _MATMUL, other)

    def __imatmul__(self, other: Any) -> Self:
        return _in_place(self, _IMATMUL, other)

    def __and__(self, other: Any) -> Self:
        return _forward(self, _AND, other)

    def __rand__(self, other: Any) -> Self:
        return _reflected(self, _AND, other)

    def __iand__(self, other: Any) -> Self:
        return _in_place(self, _IAND, other)

    def __or__(self, other: Any) -> Self:
        return _forward(self, _OR, other)

    def __ror__(self, other: Any) -> Self:
        return _reflected(self, _OR, other)

    def __ior__(self, other: Any) -> Self:
        return _in_place(self, _IOR, other)

    def __xor__(self, other: Any) -> Self:
        return _forward(self, _XOR, other)

    def __rxor__(self, other: Any) -> Self:
        return _reflected(self, _XOR, other)

    def __ixor__(self, other: Any) -> Self:
        return _in_place(self, _IXOR, other)

    def __lshift__(self, other: Any) -> Self:
        return _forward(self, _LSHIFT, other)

    def __rlshift__(self, other: Any) -> Self:
        return _reflected(self, _LSHIFT, other)

    def __ilshift__(self, other: Any) -> Self:
        return _in_place(self, _ILSHIFT, other)

    def __rshift__(self, other: Any) -> Self:
        return _forward(self, _RSHIFT, other)

    def __rrshift__(self, other: Any) -> Self:
        return _reflected(self, _RSHIFT, other)

    def __irshift__(self, other: Any) -> Self:
        return _in_place(self, _IRSHIFT, other)

    def __lt__(self, other: Any) -> Self:
        return _forward(self, _LT, other)

    def __le__(self, other: Any) -> Self:
        return _forward(self, _LE, other)

    def __gt__(self, other: Any) -> Self:
        return _forward(self, _GT, other)

    def __ge__(self, other: Any) -> Self:
        return _forward(self, _GE, other)

    def __eq__(self, other: Any) -> Self:  # type: ignore[override]
        return _forward(self, _EQ, other)

    def __ne__(self, other: Any) -> Self:  # type: ignore[override]
        return _forward(self, _NE, other)

    def __neg__(self) -> Self:
        return _unary(self, _NEG)

    def __pos__(self) -> Self:
        return _unary(self, _POS)

    def __abs__(self) -> Self:
        return _unary(self, _ABS)

    def __invert__(self) -> Self:
        return _unary(self, _INVERT)

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return _divmod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return _divmod(other, self)

    # A class that defines ``==`` inherits no hash.
    def __hash__(self) -> int:
        return hash_of(self)


def _forward(handle: HandleState, op: Op, other: Any) -> Any:
    result = None if other is None else compute(handle, op, handle, other)
    if result is None and (type(other) is type(handle) or type(other) is float or type(other) is int):
        return wrap(apply(op.kernel, [handle._operand(), operand(other, ())])[0])  # type: ignore[arg-type]
    return binary_operator(op, handle, other) if result is None else result


def _reflected(handle: HandleState, op: Op, other: Any) -> Any:
    result = compute(handle, op, other, handle)
    if result is None and (type(other) is float or type(other) is int):
        return wrap(apply(op.kernel, [other, handle._operand()])[0])  # type: ignore[arg-type]
    return binary_operator(op, other, handle) if result is None else result


def _in_place(handle: HandleState, op: Op, other: Any) -> Any:
    if handle._kind() == SCALAR:
        return NotImplemented  # NumPy's scalars cannot change, so Python makes a new one and rebinds the name
    return handle if update(handle, op, other) else in_place_operator(op, handle, other)


def _unary(handle: HandleState, op: Op) -> Any:
    result = compute(handle, op, handle, None)
    return op.enqueue(handle) if result is None else result


def _divmod(left: Any, right: Any) -> Any:
    result = call(_DIVMOD, divmod, (left, right), None)
    return binary_operator(_DIVMOD, left, right) if result is NotImplemented else result


def _refuse_modulo() -> None:
    raise TypeError("pow() of an array takes no third argument")
