"""Python's operators on handles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays.array import Array
from .._arrays.calls import call_many, call_simple
from .._arrays.handle import Handle, method
from .._arrays.writes import Write
from .._vocabulary.op_def import NO_ATTRS, OpDef
from .elementwise import ufunc_op
from .outputs import write_call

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


def _is_foreign(other: Any) -> bool:
    """Whether ``other`` is no array, or wants to handle the operator itself, as sparse matrices do."""
    if isinstance(other, Array | np.ndarray | np.generic | list | tuple | range | int | float | complex | str | bytes):
        return False
    return not hasattr(other, "__array__") or getattr(other, "__array_ufunc__", True) is None


def _forward(op: OpDef) -> Callable[[Array, Any], Any]:
    def forward(self: Array, other: Any) -> Any:
        if type(other) not in _COMMON and _is_foreign(other):
            return NotImplemented
        return call_simple(op, self, other)

    return forward


def _reflected(op: OpDef) -> Callable[[Array, Any], Any]:
    def reflected(self: Array, other: Any) -> Any:
        if type(other) not in _COMMON and _is_foreign(other):
            return NotImplemented
        return call_simple(op, other, self)

    return reflected


def _in_place(op: OpDef, update: Callable[[Any, Any], Any]) -> Callable[[Handle, Any], Any]:
    write = Write(op.name, lambda out, same, other: update(out, other))

    def in_place(self: Handle, other: Any) -> Any:
        kind = self._kind()
        # NumPy's scalars cannot change, so Python is left to make a new one and rebind the name.
        if (kind.scalar and kind.shape == ()) or _is_foreign(other):
            return NotImplemented
        return write_call(write, op, self, (self, other), NO_ATTRS, 2)

    return in_place


def _unary(op: OpDef) -> Callable[[Array], Handle]:
    return lambda self: call_simple(op, self)


def _define_operators() -> None:
    for name, ufunc in (_ARITHMETIC | _COMPARISONS | _UNARY).items():
        op = ufunc_op(ufunc, getattr(operator, name, None) or getattr(operator, f"{name}_"))
        method(f"__{name}__", on=Array)(_unary(op) if name in _UNARY else _forward(op))
        if name in _ARITHMETIC:
            method(f"__r{name}__", on=Array)(_reflected(op))
            method(f"__i{name}__")(_in_place(op, getattr(operator, f"i{name}")))


_define_operators()


@method("__divmod__", on=Array)
def _divmod(self: Array, other: Any) -> Any:
    return NotImplemented if _is_foreign(other) else call_many(ufunc_op(np.divmod), self, other)


@method("__rdivmod__", on=Array)
def _reflected_divmod(self: Array, other: Any) -> Any:
    return NotImplemented if _is_foreign(other) else call_many(ufunc_op(np.divmod), other, self)
