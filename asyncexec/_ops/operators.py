"""Python's operators on handles."""

from __future__ import annotations

import datetime
import functools
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array, has_own_arithmetic
from .._array.calls import call, call_many
from .._array.fallback import call_numpy
from .._array.handle import Handle
from .._array.table import method
from .._array.views import itself_unless_scalar
from .._array.writes import Write, spec_for, write_operands
from .._base.op_def import NO_ATTRS, OpDef
from .elementwise import ufunc_op
from .outputs import ufunc_fusion, write_call

_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}

_COMMON = frozenset({Handle, float, int})
# NumPy computes with these as Python objects, which needs the data.
_PYTHON_VALUES = (type(None), datetime.date, datetime.timedelta, numbers.Number)


def _is_foreign(other: Any) -> bool:
    """Whether ``other`` is no array, or wants to handle the operator itself, as sparse matrices and pandas do."""
    if isinstance(other, Array | np.ndarray | np.generic | list | tuple | range | int | float | complex | str | bytes):
        return False
    return not hasattr(other, "__array__") or hasattr(other, "__array_ufunc__")


def _call_uncommon(op: OpDef, array: Array, other: Any, operands: tuple[Any, Any]) -> Any:
    if has_own_arithmetic(type(other)):
        return call_numpy(op.kernel, operands, {})
    if _is_foreign(other):
        # Where both sides decline, Python would compare them by identity.
        compares = op.ufunc in (np.equal, np.not_equal)
        return call_numpy(op.kernel, operands, {}) if compares or isinstance(other, _PYTHON_VALUES) else NotImplemented
    array_type = array._type()
    if array_type.scalar:
        if (
            op.ufunc is np.multiply
            and type(other) in (list, tuple, str, bytes)
            and array_type.shape == ()
            and array_type.dtype != bool
        ):
            return other * operator.index(array)  # type: ignore[arg-type]  # repeats the sequence
        if type(other) is complex:
            op = ufunc_op(op.ufunc)  # Python's complex would take a float64 for a float, and give no NumPy scalar
    return call(op, *operands)


def _forward(op: OpDef) -> Callable[[Array, Any], Any]:
    def forward(self: Array, other: Any) -> Any:
        if type(other) in _COMMON:
            return call(op, self, other)
        return _call_uncommon(op, self, other, (self, other))

    return forward


def _reflected(op: OpDef) -> Callable[[Array, Any], Any]:
    def reflected(self: Array, other: Any) -> Any:
        if type(other) in _COMMON:
            return call(op, other, self)
        return _call_uncommon(op, self, other, (other, self))

    return reflected


def _in_place(op: OpDef, update: Callable[[Any, Any], Any]) -> Callable[[Handle, Any], Any]:
    write = Write(op.name, lambda out, same, other: update(out, other), ufunc_fusion(op))

    def in_place(self: Handle, other: Any) -> Any:
        # A Series is read as NumPy reads it here. Leaving it the operator would rebind the name and lose the write.
        if type(other) not in _COMMON and _is_foreign(other) and getattr(other, "__array_ufunc__", None) is None:
            return NotImplemented
        array_type = self._type()
        if array_type.scalar:
            if array_type.shape is not None:
                return NotImplemented  # NumPy's scalars cannot change, so Python makes a new one and rebinds the name
            return _update_or_rebind(op, update, self, other)
        return write_call(write, op, self, (self, other), NO_ATTRS, 2)

    return in_place


def _update_or_rebind(op: OpDef, update: Callable[[Any, Any], Any], handle: Handle, other: Any) -> Handle:
    """``handle += other``, where only the data tell an array, which changes, from a scalar, which does not."""
    update_array, compute_from_scalar = _halves_of_update(op, update)
    [operand] = write_operands(handle, other)
    update_array(handle, [operand], cost=math.inf)
    result = call(compute_from_scalar, handle, other)
    return itself_unless_scalar(handle, result._current(), same_rank=spec_for(operand).shape == ())


@functools.cache
def _halves_of_update(op: OpDef, update: Callable[[Any, Any], Any]) -> tuple[Write, OpDef]:
    def infer(spec: Any, other: Any) -> Any:
        dtype = op.infer_partly(spec, other)[1] if op.infer_partly else None
        return None, dtype if dtype is not None and dtype == spec.dtype else None

    def compute(target: Any, other: Any) -> Any:
        return target if target.ndim else op.kernel(target, other)

    write = Write(op.name, lambda target, other: update(target, other) if target.ndim else None)
    return write, OpDef(op.name, compute, infer, None, infer, by_value=op.by_value, anchors=(0,))


def _unary(op: OpDef) -> Callable[[Array], Handle]:
    return lambda self: call(op, self)


def _define_operators() -> None:
    for name, ufunc in (_ARITHMETIC | _COMPARISONS | _UNARY).items():
        op = ufunc_op(ufunc, getattr(operator, name, None) or getattr(operator, f"{name}_"))
        method(f"__{name}__")(_unary(op) if name in _UNARY else _forward(op))
        if name in _ARITHMETIC:
            method(f"__r{name}__")(_reflected(op))
            method(f"__i{name}__")(_in_place(op, getattr(operator, f"i{name}")))


_define_operators()


@method("__divmod__")
def _divmod(self: Array, other: Any) -> Any:
    return NotImplemented if _is_foreign(other) else call_many(ufunc_op(np.divmod), self, other)


@method("__rdivmod__")
def _reflected_divmod(self: Array, other: Any) -> Any:
    return NotImplemented if _is_foreign(other) else call_many(ufunc_op(np.divmod), other, self)
