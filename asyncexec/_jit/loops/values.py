"""The types of native code, and its values: a type with a register for each of its fields."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._base.array_spec import DType

UNKNOWN: Any = object()


class Unsupported(Exception):
    """Native code leaves here. The message completes "it leaves since ..."."""


@dataclass(frozen=True, eq=False)
class Number:
    cls: Any
    kind: str  # as a dtype's
    bits: int  # of one part, if it is complex
    is_python: bool
    dtype: DType  # for one of Python's, what NumPy makes of it

    @functools.cached_property
    def part(self) -> str:
        """LLVM's name for it in a register."""
        return {"b": "i1", "i": f"i{self.bits}", "u": f"i{self.bits}"}.get(self.kind) or _FLOATS[self.bits]

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.part,) * (2 if self.kind == "c" else 1)

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def is_whole(self) -> bool:
        return self.kind in "biu"

    def __str__(self) -> str:
        return str(self.cls.__name__)


_FLOATS = {32: "float", 64: "double"}


def _number(cls: type, is_python: bool) -> Number:
    dtype = np.dtype(cls)
    return Number(cls, dtype.kind, dtype.itemsize * (4 if dtype.kind == "c" else 8), is_python, dtype)


NUMBERS: dict[Any, Number] = {cls: _number(cls, True) for cls in (bool, int, float, complex)}
NUMBERS |= {np.dtype(char).type: _number(np.dtype(char).type, False) for char in "?bBhHiIlLqQfdFD"}
BOOL, INT, FLOAT, COMPLEX = (NUMBERS[cls] for cls in (bool, int, float, complex))


def number_of(dtype: Any) -> Number:
    """The NumPy scalar of a dtype."""
    dtype = np.dtype(dtype)
    if dtype.type not in NUMBERS or not dtype.isnative or dtype.metadata:
        raise Unsupported(f"it needs the dtype {dtype}")
    return NUMBERS[dtype.type]


@dataclass(frozen=True)
class Array:
    """Its fields: the block that owns the data, 1 or a view's identity, the data, the shape and the strides."""

    item: Number
    ndim: int
    is_writable: bool = True
    is_packed: bool = True  # only a guess that its last axis is contiguous

    @property
    def fields(self) -> tuple[str, ...]:
        return ("block", "i64", "ptr", *("i64",) * (2 * self.ndim))

    def __str__(self) -> str:
        return f"{self.ndim}-d array of {self.item}"


@dataclass(frozen=True)
class Compound:
    """A tuple, a slice, a list that is only passed to a built-in function, or a method with its owner."""

    cls: Any
    parts: tuple[Any, ...]

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(field for part in self.parts for field in part.fields)

    def __str__(self) -> str:
        return str(self.cls.__name__)


@dataclass(frozen=True)
class Walk:
    """What a ``for`` loop goes through, as a ``Cursor`` has it. Its first field is the cursor's ``start``."""

    kind: str
    parts: tuple[Any, ...]

    @property
    def fields(self) -> tuple[str, ...]:
        return ("i64", *(field for part in self.parts for field in part.fields))


@dataclass(frozen=True)
class Range:
    fields = ("i64",) * 4  # start, stop, step and length

    def __str__(self) -> str:
        return "range"


@dataclass(frozen=True)
class List:
    """Each item carries its type. Lists of one ``origin``, a place in the code or an input, share a set of those."""

    origin: object
    fields = ("block",)

    def __str__(self) -> str:
        return "list"


@dataclass(frozen=True)
class Object:
    """Any other object, which native code knows only by its index among those that the entry has loaded."""

    index: int
    cls: type
    fields = ()

    def __str__(self) -> str:
        return self.cls.__name__


class Const:
    """An object that is known when compiling, such as None, a string, a dtype or one of NumPy's functions."""

    fields = ()

    def __init__(self, item: Any) -> None:
        self.item = item
        self._key = item if type(item) is str else id(item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return str(getattr(self.item, "__name__", None) or type(self.item).__name__)


class Value(NamedTuple):
    type: Any
    regs: tuple[str, ...] = ()
    known: Any = UNKNOWN  # the number, if it is a literal, or the values that it is made of

    @property
    def reg(self) -> str:
        return self.regs[0]

    @property
    def data(self) -> str:
        return self.regs[2]

    @property
    def shape(self) -> tuple[str, ...]:
        return self.regs[3 : 3 + self.type.ndim]

    @property
    def strides(self) -> tuple[str, ...]:
        return self.regs[3 + self.type.ndim :]

    @property
    def parts(self) -> tuple[Value, ...]:
        """Of a compound or a walk."""
        if self.known is not UNKNOWN:
            return self.known  # type: ignore[no-any-return]
        parts, start = [], int(isinstance(self.type, Walk))
        for part in self.type.parts:
            parts.append(Value(part, self.regs[start : start + len(part.fields)]))
            start += len(part.fields)
        return tuple(parts)


NONE = Value(Const(None))


def compound(cls: Any, parts: Any) -> Value:
    parts = tuple(parts)
    return Value(Compound(cls, tuple(part.type for part in parts)), sum((part.regs for part in parts), ()), parts)


def is_compound(value: Value, *classes: Any) -> bool:
    return isinstance(value.type, Compound) and value.type.cls in classes


def literal(item: Any) -> Value:
    if type(item) is tuple:
        return compound(tuple, map(literal, item))
    if type(item) is bool:
        return Value(BOOL, (str(item).lower(),), item)
    if type(item) is int:
        if not -(2**63) <= item < 2**63:
            raise Unsupported("an integer needs more than 64 bits")
        return Value(INT, (str(item),), item)
    if type(item) in (float, complex):
        parts = (item,) if type(item) is float else (item.real, item.imag)
        return Value(NUMBERS[type(item)], tuple(f"0x{np.float64(part).view(np.uint64):016X}" for part in parts), item)
    return Value(Const(item))


def whole(register: str) -> Value:
    return Value(INT, (register,))


def constant(value: Value) -> Any:
    """The object that it is known to be, as for an ``axis`` or a ``dtype``."""
    if isinstance(value.type, Const):
        return value.type.item
    if isinstance(value.type, Number) and value.known is not UNKNOWN:
        return value.known
    raise Unsupported("an option is not written as one number, `None` or a dtype")


def class_of(kind: Any) -> Any:
    if isinstance(kind, Const):
        return type(kind.item)
    return {Array: np.ndarray, Range: range, List: list}.get(type(kind)) or kind.cls
