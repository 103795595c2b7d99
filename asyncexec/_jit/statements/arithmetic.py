"""What Python's operators, subscripts and assignments mean for traced values."""

from __future__ import annotations

import ast
import contextvars
import math
import operator
from collections.abc import Sequence
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

import numpy as np

from ..._fusion.loops import LIGHT
from ..._fusion.program import CAST, POW, WHERE, power_options
from .plans import FAILED, attempt, plain_attribute
from .recording import Array, Recorder
from .steps import INTEGERS, NUMBERS, NUMPY_SCALARS, SCALARS
from .values import Known, Lazy, Method, Untraceable

# By the class of the node: the operator, and what it calls for arrays.
OPERATORS: dict[type, tuple[Any, Any]] = {
    ast.Add: (operator.add, np.add), ast.Sub: (operator.sub, np.subtract), ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.divide), ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.remainder), ast.Pow: (operator.pow, POW),
    ast.BitAnd: (operator.and_, np.bitwise_and), ast.BitOr: (operator.or_, np.bitwise_or),
    ast.BitXor: (operator.xor, np.bitwise_xor), ast.LShift: (operator.lshift, np.left_shift),
    ast.RShift: (operator.rshift, np.right_shift), ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive), ast.Invert: (operator.invert, np.invert),
    ast.Eq: (operator.eq, np.equal), ast.NotEq: (operator.ne, np.not_equal), ast.Lt: (operator.lt, np.less),
    ast.LtE: (operator.le, np.less_equal), ast.Gt: (operator.gt, np.greater), ast.GtE: (operator.ge, np.greater_equal),
}  # fmt: skip
# Whatever numbers they get, these neither warn by themselves nor change anything.
_FOR_SCALARS = frozenset({
    min, max, len, round, *NUMBERS, *(item for item in vars(math).values() if type(item) is BuiltinFunctionType)
})  # fmt: skip
_STEADY = frozenset(ufunc for _, ufunc in OPERATORS.values()) - {POW} | {np.maximum, np.minimum, np.sqrt}
_IGNORING = contextvars.Context()
_IGNORING.run(np.seterr, all="ignore")


def is_for_scalars(callee: object) -> bool:
    return type(callee) in (type, BuiltinFunctionType) and callee in _FOR_SCALARS


def on_scalars(recorder: Recorder, function: Any, operands: Sequence[Any]) -> Known:
    kinds = SCALARS if function in (operator.eq, operator.ne) else NUMBERS
    knowns = [recorder.require(operand, kinds) for operand in operands]
    if function is operator.invert and type(knowns[0].value) is bool:
        raise Untraceable("Python warns of this")
    is_numpys = type(function) is np.ufunc or function in NUMPY_SCALARS
    may_warn = is_numpys or any(type(known.value) in NUMPY_SCALARS for known in knowns)
    return recorder.call(function, *knowns, may_warn=may_warn)


def result_dtype(recorder: Recorder, function: Any, operands: Sequence[Array]) -> Any:
    """NumPy is asked, with one element for each array, so that it also refuses what it would refuse."""
    samples = [np.ones(1, recorder.dtype_of(item)) if recorder.shape_of(item) else item.value for item in operands]  # type: ignore[union-attr]
    result = attempt(function, tuple(samples), _IGNORING)
    if result is FAILED:
        raise Untraceable("NumPy refuses these operands", lasting=False)
    return result.dtype


def elementwise(recorder: Recorder, call: Any, function: Any, values: Sequence[Any], into: Any = None) -> Array:
    """``call`` is what the statement calls, and ``function`` the instruction. ``into`` is an array to be updated."""
    if not any([recorder.is_array(value) for value in values]):  # noqa: C419 (each is to be guarded)
        return on_scalars(recorder, call, values)
    operands = [recorder.operand(value) for value in values]
    dtype, options = result_dtype(recorder, call, operands), ()
    if function is POW or function is np.power:
        exponent = recorder.require(operands[1], NUMBERS)
        if function is POW and type(exponent.value) in (int, float):
            special = recorder.call(operator.contains, recorder.constant((2, -1, 0.5)), exponent)
            options = power_options(recorder.fixed(exponent)) if recorder.truth(special) else ()
    if recorder.mask is not None and is_slow(function) and not options:
        recorder.watched_masks.append(recorder.mask)
    if into is None:
        return recorder.apply(function, operands, dtype, options)
    stored, shape = recorder.dtype_of(into), recorder.shape_of(into)
    if not np.can_cast(dtype, stored, "same_kind") or (function is POW and dtype != stored):
        raise Untraceable("the result cannot be stored")
    if recorder.broadcast([*operands, into]) != shape:
        raise Untraceable("the result is larger than its target")
    is_strided = isinstance(into, Known) and not into.value.flags.c_contiguous
    if is_strided and function not in _STEADY:
        raise Untraceable("NumPy's loop may give other bits for a strided target")
    if any(getattr(operand, "mask", None) for operand in operands):
        return recorder.apply(function, operands, dtype, options, stored)
    return recorder.apply(function, operands, dtype, options, stored, (shape, _order_for(recorder, into, operands)))


def is_slow(function: Any) -> bool:
    return function not in LIGHT and function not in (np.divide, np.sqrt)


def call_into(recorder: Recorder, ufunc: Any, values: Sequence[Any], out: Any, where: Any) -> Any:
    """``ufunc(*values, out=out, where=where)``."""
    if not recorder.is_array(out) or not any([recorder.is_array(value) for value in values]) or recorder.mask:  # noqa: C419
        raise Untraceable("it has no array to read, or none to write")
    target = recorder.operand(out)
    if where is None:
        replace_contents(recorder, target, elementwise(recorder, ufunc, ufunc, values, target))  # type: ignore[arg-type]
        return out
    if not recorder.is_array(where) or recorder.dtype_of(where).kind != "b":
        raise Untraceable("where is no mask")
    mask, operands, dtype = (
        recorder.operand(where),
        [recorder.operand(value) for value in values],
        recorder.dtype_of(target),
    )
    if result_dtype(recorder, ufunc, operands) != dtype or recorder.broadcast([mask, target]) != recorder.shape_of(
        target
    ):
        raise Untraceable("the result needs a cast, or the mask is larger than it")
    was_fragile, recorder.is_fragile = recorder.is_fragile, True
    operands = [with_ones(recorder, mask, each) if recorder.shape_of(each) else each for each in operands]
    value = elementwise(recorder, ufunc, ufunc, operands, target)
    like = recorder.shape_of(target), _order_for(recorder, target, [value])
    replace_contents(recorder, target, recorder.apply(WHERE, [mask, value, target], dtype, like=like))
    recorder.is_fragile = was_fragile
    if is_slow(ufunc):
        recorder.watched_masks.append(mask)
    return out


def _order_for(recorder: Recorder, target: Array, operands: Sequence[Array]) -> tuple[int, ...]:
    """The order of an op on its way to an array in memory is free, so it joins the group of its operands."""
    for operand in operands:
        recorder.order_of(operand)
    for operand in operands if isinstance(target, Known) else ():
        if isinstance(operand, Lazy) and operand.op.shape == recorder.shape_of(target):
            return operand.order
    return recorder.order_of(target)


def replace_contents(recorder: Recorder, array: Array, value: Lazy) -> bool:
    """True if that is a write to memory, with which the trace must end."""
    array = recorder.operand(array)  # computing the value may have exposed it
    if isinstance(array, Known):
        recorder.write(array, value)
    else:
        array.op = value.op
    return isinstance(array, Known)


def assign(recorder: Recorder, target: Known, value: Any) -> None:
    """``target[...] = value``."""
    target = recorder.operand(target)  # type: ignore[assignment]
    if type(value) is not Lazy or value.mask is not None or not recorder.shape_of(target):
        raise Untraceable("there is nothing to fuse with the store")
    if value.op.dtype != target.value.dtype:
        value = recorder.cast(recorder.operand(value), target.value.dtype)
    recorder.write(target, value)


# Masks


def is_mask_of(recorder: Recorder, array: Any, key: Any) -> bool:
    if not (recorder.is_array(array) and recorder.is_array(key)):
        return False
    if getattr(array, "mask", None) or getattr(key, "mask", None):
        return False
    return recorder.dtype_of(key).kind == "b" and recorder.shape_of(key) == recorder.shape_of(array)


def _identity(mask: Any) -> object:
    return mask.op if type(mask) is Lazy else mask.register


def with_ones(recorder: Recorder, mask: Array, array: Array, like: Any = None) -> Lazy:
    """Ones stand for the elements that the mask does not select, since few ops raise a flag for those."""
    dtype = recorder.dtype_of(array)
    return recorder.apply(WHERE, [mask, array, recorder.constant(dtype.type(1))], dtype, like=like)


def select(recorder: Recorder, array: Any) -> Lazy:
    """``array[mask]`` inside an assignment through that mask."""
    array, mask = recorder.operand(array), recorder.mask
    assert mask is not None
    recorder.order_of(array)
    result = with_ones(recorder, mask, array, (recorder.shape_of(mask), recorder.order_of(mask)))
    result.mask = mask
    return result


def assign_selected(recorder: Recorder, array: Array, value: Any) -> bool:
    """``array[mask] = value``. True if that is a write to memory."""
    array, value = recorder.operand(array), recorder.operand(value)
    dtype, mask = recorder.dtype_of(array), recorder.mask
    assert mask is not None
    if recorder.shape_of(value) and getattr(value, "mask", None) is None:
        raise Untraceable("the value's length depends on the mask")
    if (
        isinstance(value, Known)
        and type(value.value) in NUMPY_SCALARS
        and dtype.kind != "f"
        and value.value.dtype != dtype
    ):
        raise Untraceable("NumPy checks whether that number fits")
    like = recorder.shape_of(array), _order_for(recorder, array, [mask, value])
    is_weak = type(getattr(value, "value", None)) is int and dtype.kind != "b"
    is_weak |= type(getattr(value, "value", None)) is float and dtype.kind == "f"
    if not is_weak and recorder.dtype_of(value) is not dtype:
        value = recorder.apply(CAST, [value], dtype, like=like)
    return replace_contents(recorder, array, recorder.apply(WHERE, [mask, value, array], dtype, like=like))


# Subscripts and attributes


def basic_key(recorder: Recorder, key: Any) -> Known:
    """One that gives a view or an element."""
    if type(key) is tuple:
        return recorder.pack([basic_key(recorder, part) for part in key])
    known = recorder.require(key, (*INTEGERS, slice, tuple, type(None), type(...)))
    if type(known.value) is tuple:
        return basic_key(recorder, recorder.items(known))
    if type(known.value) is slice and not known.is_constant and known.register not in recorder.slices:
        for name in ("start", "stop", "step"):
            recorder.require(recorder.call(getattr, known, recorder.constant(name)), (*INTEGERS, type(None)))
    return known


def make_slice(recorder: Recorder, bounds: Sequence[Any]) -> Known:
    result = recorder.call(slice, *(recorder.require(bound, (*INTEGERS, type(None))) for bound in bounds))
    recorder.slices.add(result.register)
    return result


def is_selection(recorder: Recorder, array: Any, key: Any) -> bool:
    mask = recorder.mask
    return mask is not None and is_mask_of(recorder, array, key) and _identity(recorder.operand(key)) == _identity(mask)


def item(recorder: Recorder, container: Any, key: Any) -> Any:
    """``container[key]``, unless the key has an array in it."""
    if type(container) is tuple:
        position = recorder.fixed(recorder.require(key, (int,)))
        if not -len(container) <= position < len(container):
            raise Untraceable("an index is out of range")
        return container[position]
    if recorder.is_array(container):
        key = basic_key(recorder, key)
        return recorder.view(operator.getitem, recorder.in_memory(container), key)
    container = recorder.require(container, (tuple, list, dict))
    return recorder.call(operator.getitem, container, recorder.require(key, (*INTEGERS, str)))


def attribute(recorder: Recorder, owner: Any, name: str) -> Any:
    if type(owner) is Known and type(owner.value) is not np.ndarray:
        if name == "outer" and recorder.type_of(owner) is np.ufunc:
            return recorder.call(getattr, owner, recorder.constant(name))
        return recorder.call(plain_attribute, owner, recorder.constant(name))
    if not recorder.is_array(owner):
        raise Untraceable("it is an attribute of a tuple or a method")
    if getattr(owner, "mask", None) is None and name in ("dtype", "ndim"):
        return recorder.constant(recorder.dtype_of(owner) if name == "dtype" else len(recorder.shape_of(owner)))
    if name in ("T", "mT", "shape", "size"):
        array = recorder.in_memory(owner)
        return (recorder.view if name[-1] == "T" else recorder.call)(getattr, array, recorder.constant(name))
    if type(vars(np.ndarray).get(name)) is not MethodDescriptorType:
        raise Untraceable("it is an unusual attribute of an array")
    return Method(owner, name)
