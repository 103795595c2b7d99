"""Python's operators."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._array.array import Array
from ..._array.calls import call, call_many
from ..._array.op import Function
from ..._array.state import HandleState
from ..._array.views import itself_unless_scalar
from ..._array.writes import Write, spec_for, write_operands
from ..._base.op_def import NO_ATTRS, OpDef
from ..elementwise import add_loop, growth_of, op_of_ufunc, ufunc_op
from ..family import Family
from ..outputs import ufunc_fusion, write_call

FAMILY = Family()

_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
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


def _define_operator(function: Function, ufunc: np.ufunc) -> None:
    kernel = ufunc_op(ufunc, function)

    @FAMILY.compute(function, kernel=kernel, growth=growth_of(ufunc), fuses=True)
    def operate(*operands: Any) -> Any:
        array, other = operands[0], operands[-1]
        if not isinstance(array, Array):
            array, other = other, array
        if type(other) in (list, tuple, str, bytes) and ufunc is np.multiply and _counts(array):
            return other * operator.index(array)  # repeats the sequence
        if type(other) is complex and array._type().scalar:
            return call(ufunc_op(ufunc), *operands)  # Python's complex would take a float64 for a float
        return call(kernel, *operands)

    add_loop(FAMILY.ops[function], ufunc)


def _counts(array: Array) -> bool:
    array_type = array._type()
    return array_type.scalar and array_type.shape == () and array_type.dtype != bool


def _define_update(update: Function, ufunc: np.ufunc, function: Function) -> None:
    op = ufunc_op(ufunc, function)
    write = Write(op.name, lambda out, same, other: update(out, other), ufunc_fusion(op))

    @FAMILY.write(update, kernel=op, growth=growth_of(ufunc), fuses=True)
    def in_place(handle: HandleState, other: Any) -> Any:
        array_type = handle._type()
        if array_type.scalar:
            if array_type.shape is not None:
                return NotImplemented  # NumPy's scalars cannot change, so Python makes a new one and rebinds the name
            return _update_or_rebind(op, update, handle, other)
        return write_call(write, op, handle, (handle, other), NO_ATTRS, 2)

    add_loop(FAMILY.ops[update], ufunc)


def _update_or_rebind(op: OpDef, update: Callable[[Any, Any], Any], handle: HandleState, other: Any) -> HandleState:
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

    write = Write(op.name, lambda target, other: update(target, other) if target.ndim else None, is_elementwise=True)
    return write, OpDef(op.name, compute, infer, None, infer, by_value=op.by_value, anchors=(0,))


for _name, _ufunc in (_ARITHMETIC | _COMPARISONS | _UNARY).items():
    _define_operator(getattr(operator, _name), _ufunc)
    if _name in _ARITHMETIC:
        _define_update(getattr(operator, f"i{_name.rstrip('_')}"), _ufunc, getattr(operator, _name))
FAMILY.ops[operator.pow].square = op_of_ufunc(np.square)


@FAMILY.compute(divmod, kernel=ufunc_op(np.divmod))
def _divmod(left: Any, right: Any) -> Any:
    return call_many(ufunc_op(np.divmod), left, right)
