"""Operators, ufuncs and their methods, and NumPy's protocols."""

from __future__ import annotations

import datetime
import functools
import importlib
import math
import numbers
import operator
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import numpy as np

from ..._array.array import Array, converted, has_own_arithmetic
from ..._array.keys import Canonical
from ..._array.table import FUNCTIONS
from ..._base.array_spec import Shape
from ..._base.op_def import NO_ATTRS, OpDef
from ..._handle.calls import call, call_many
from ..._handle.fallback import call_numpy
from ..._handle.handle import Handle
from ..._handle.views import itself_unless_scalar
from ..._handle.writes import Write, spec_for, write_operands
from ..elementwise import ufunc_op
from ..family import Family
from ..index_keys import build_index, check_bounds, parse_index, selection
from ..inference import broadcast, empty_dummy, numpy_op
from ..outputs import call_into, call_or_write, ufunc_fusion, write_call
from .reductions import reduce_with, reduction_op

FAMILY = Family()

# Python's operators on handles.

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
        FAMILY.method(f"__{name}__")(_unary(op) if name in _UNARY else _forward(op))
        FAMILY.operators[f"__{name}__"] = op
        if name in _ARITHMETIC:
            FAMILY.operators[f"__r{name}__"] = op
            FAMILY.method(f"__r{name}__")(_reflected(op))
            FAMILY.method(f"__i{name}__")(_in_place(op, getattr(operator, f"i{name}")))


_define_operators()


@FAMILY.method("__divmod__")
def _divmod(self: Array, other: Any) -> Any:
    return NotImplemented if _is_foreign(other) else call_many(ufunc_op(np.divmod), self, other)


@FAMILY.method("__rdivmod__")
def _reflected_divmod(self: Array, other: Any) -> Any:
    return NotImplemented if _is_foreign(other) else call_many(ufunc_op(np.divmod), other, self)


# ``reduce``, ``accumulate``, ``reduceat``, ``outer`` and ``at``, of any ufunc.


@functools.lru_cache(maxsize=256)
def _reduce_op(ufunc: np.ufunc) -> OpDef:
    return reduction_op(f"{ufunc.__name__}.reduce", functools.partial(ufunc.reduce, axis=None), cost=2)


@FAMILY.implements(np.ufunc.reduce)
def reduce(ufunc: np.ufunc, array: Any, *, axis: Any = 0, out: Any = (None,), **options: Any) -> Any:
    return reduce_with(_reduce_op(ufunc), array, out[0], axis=axis, **options)


@functools.lru_cache(maxsize=256)
def _accumulate_op(ufunc: np.ufunc) -> OpDef:
    name = f"{ufunc.__name__}.accumulate"
    return numpy_op(name, ufunc.accumulate, lambda shape, **attrs: shape, cost=4, scalar_result=False)


@FAMILY.implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, *, out: Any = (None,), **options: Any) -> Any:
    return call_or_write(_accumulate_op(ufunc), out[0], array, **options)


def _reduceat_shape(shape: Shape, indices: Shape, *, axis: Any = 0, **attrs: Any) -> Shape:
    lengths = list(shape)
    lengths[int(np.ravel(axis or 0)[0])] = indices[0]
    return tuple(lengths)


@functools.lru_cache(maxsize=256)
def _reduceat_op(ufunc: np.ufunc) -> OpDef:
    def probe(array: Any, indices: Any, **attrs: Any) -> Any:
        return ufunc.reduceat(array, np.zeros_like(indices), **attrs)

    name = f"{ufunc.__name__}.reduceat"
    return numpy_op(name, ufunc.reduceat, _reduceat_shape, probe=probe, cost=4, scalar_result=False)


@FAMILY.implements(np.ufunc.reduceat)
def reduceat(ufunc: np.ufunc, array: Any, indices: Any, *, out: Any = (None,), **options: Any) -> Any:
    return call_or_write(_reduceat_op(ufunc), out[0], array, converted(indices, np.intp), **options)


@functools.lru_cache(maxsize=256)
def _outer_op(ufunc: np.ufunc) -> OpDef:
    return numpy_op(f"{ufunc.__name__}.outer", ufunc.outer, lambda left, right, **attrs: left + right, cost=4)


@FAMILY.implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, left: Any, right: Any, *, out: Any = (None,), **options: Any) -> Any:
    if ufunc.nout != 1 or "where" in options:
        return NotImplemented
    return call_or_write(_outer_op(ufunc), out[0], left, right, **options)


@functools.lru_cache(maxsize=256)
def _at_write(ufunc: np.ufunc) -> Write:
    def at(target: Any, *operands: Any, index: Canonical) -> None:
        values = ufunc.nin - 1
        ufunc.at(target, build_index(index, operands[values:]), *operands[:values])

    return Write(f"{ufunc.__name__}.at", at)


@FAMILY.implements(np.ufunc.at)
def at(ufunc: np.ufunc, target: Any, key: Any, *others: Any) -> Any:
    if not isinstance(target, Handle):
        return NotImplemented
    index, operands = parse_index(target, key)
    values = write_operands(target, *others)
    spec, *specs = map(spec_for, (target, *values, *operands))
    cost = math.inf
    if all(item.shape is not None and item.dtype is not None for item in (spec, *specs)):
        ufunc.at(
            empty_dummy(spec), np.empty(0, np.intp), *map(empty_dummy, specs[: len(values)])
        )  # dtypes first, as in NumPy
        shape, cost, axes = selection(spec.shape, index, tuple(specs[len(values) :]))
        check_bounds(spec.shape, axes, operands)
        if values and shape is not None and broadcast(specs[0].shape, shape) != shape:
            raise ValueError("array is not broadcastable to correct shape")
    return _at_write(ufunc)(target, [*values, *operands], {"index": index}, cost=16 * cost)


# How plain ``np.`` calls reach the op table.

# NumPy's own ufuncs of one or two operands and one result.
_simple_ops: dict[np.ufunc, OpDef] = {}


def _overrides(cls: type, protocol: str) -> bool:
    """Whether ``cls`` is another library's array, such as a Series, that decides for itself what a call gives."""
    if issubclass(cls, np.ndarray):
        return has_own_arithmetic(cls) and (protocol == "__array_ufunc__" or not issubclass(cls, np.matrix))
    return hasattr(cls, protocol) and not issubclass(cls, Array)


def _gives_objects(ufunc: np.ufunc) -> bool:
    return ufunc.ntypes == 1 and ufunc.types[0].endswith("O")  # as from np.frompyfunc


@FAMILY.method("__array_ufunc__")
def _array_ufunc(self: Array, ufunc: np.ufunc, name: str, *inputs: Any, **options: Any) -> Any:
    result: Any
    if not options and name == "__call__" and (op := _simple_ops.get(ufunc)) and _COMMON.issuperset(map(type, inputs)):
        return call(op, *inputs)
    if _gives_objects(ufunc) or any(_overrides(type(x), "__array_ufunc__") for x in inputs):
        result = NotImplemented
    elif name == "__call__":
        result = _call_ufunc(ufunc, inputs, dict(options))
    else:
        # A family registers a ufunc method as np.ufunc.reduce, say, and gets the ufunc as its first argument.
        function = FUNCTIONS.get(getattr(np.ufunc, name))
        result = NotImplemented if function is None else function(ufunc, *inputs, **options)
    if result is NotImplemented:
        return call_numpy(getattr(ufunc, name), inputs, options, writes_first=name == "at")
    return result


def _call_ufunc(ufunc: np.ufunc, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    op = ufunc_op(ufunc)
    out, where = options.pop("out", None), options.pop("where", True)
    if out is None and where is True:
        if ufunc.nout == 1 and ufunc.nin <= 2 and getattr(np, ufunc.__name__, None) is ufunc:
            _simple_ops[ufunc] = op
        return call(op, *inputs, **options) if ufunc.nout == 1 else call_many(op, *inputs, **options)
    if out is not None and ufunc.nout == 1 and isinstance(out[0], Handle):
        return call_into(out[0], op, inputs, options, where)
    return NotImplemented


@FAMILY.method("__array_function__")
def _array_function(
    self: Array, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if len(types) > 1 and any(_overrides(cls, "__array_function__") for cls in types):
        # A subclass of ndarray, such as a Quantity, declines beside a handle, and accepts beside its array.
        is_known = all(issubclass(cls, Array | np.ndarray) for cls in types)
        return call_numpy(function, args, kwargs) if is_known else NotImplemented
    implementation = FUNCTIONS.get(function)
    result = NotImplemented if implementation is None else implementation(*args, **kwargs)
    return call_numpy(function, args, kwargs) if result is NotImplemented else result


# How Array API clients find the namespace of a handle.

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


@FAMILY.method("__array_namespace__")
def _array_namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(f"version {api_version!r} of the Array API standard is not one of {', '.join(_VERSIONS)}")
    return importlib.import_module("asyncexec.array_api")  # by name: it is built on the ops, and loaded on first use
