"""Instructions, the rules on which of them keep NumPy's bits, and the single-dtype steps that they come down to."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.array_spec import DType

OperandType = DType | type[int] | type[float] | type[bool]


class Function(enum.Enum):
    """What an instruction can do besides calling a ufunc."""

    CAST = "cast"
    TRUNCATE = "truncate"
    WHERE = "where"
    CLIP = "clip"
    POW = "pow"
    ROUND = "round"
    SUM = "sum"
    MAX = "max"
    MIN = "min"
    MEAN = "mean"
    VAR = "var"
    STD = "std"


class Instruction(NamedTuple):
    """Reads the registers ``operands``, and writes the next free one, whose dtype is ``dtype``.

    ``function`` is a one-output ufunc, or one of these:

    ===================  ========================  ===============================================================
    function             operands                  options
    ===================  ========================  ===============================================================
    CAST                 source                    none: it is ``astype``, a copy, a fill or an assignment
    TRUNCATE             floats                    none: it casts to integers, and a run raises if one does not fit
    WHERE                condition, x, y           none
    CLIP                 array, the scalar bounds  ``(has_lower, has_upper)``
    POW                  base, scalar exponent     ``power_options(exponent)``: it is the operator ``**``
    ROUND                array                     ``(decimals,)``, or none
    SUM, MAX, MIN, MEAN  array                     none: these reduce the last axis, and keep it with length one
    VAR, STD             array                     ``(ddof,)``, or none
    ===================  ========================  ===============================================================
    """

    function: np.ufunc | Function
    operands: tuple[int, ...]
    dtype: DType
    options: tuple[Any, ...] = ()


# The kinds of step. records.pxi has the same numbers.
LOOP, CONVERT, SELECT, REDUCE, GENERATED = range(5)
# The sources of a leaf, other than the number of an input.
CONSTANT, ROW_LENGTH = -1, -2
# The name of a step whose flags NumPy drops: `where` converts an array of signalling NaNs in silence.
UNREPORTED = "unreported"
# A longer row would not stay in cache, and a row is never split.
MAX_ROW = 2**16

_BOOL, _FLOAT64 = np.dtype(bool), np.dtype(np.float64)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_REDUCERS = {Function.SUM: np.add, Function.MAX: np.maximum, Function.MIN: np.minimum}
POWER_SHORT_CUTS: dict[Any, np.ufunc] = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
CLIP_UFUNC: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]


class Step(NamedTuple):
    kind: int
    function: Any  # a ufunc, or the steps that a generated one stands for
    operands: tuple[int, ...]  # values
    results: tuple[int, ...]
    instruction: int
    name: str  # in NumPy's floating-point messages


class Leaf(NamedTuple):
    """A value that no step computes. A Python scalar is one leaf for each dtype that it is used as."""

    value: int
    source: int
    constant: float = 0  # for ROW_LENGTH, what to subtract from it


class Unsupported(ValueError):
    """Fusing this instruction could change a bit of its result."""


def power_options(exponent: object) -> tuple[Any, ...]:
    """The options of POW. They hold the exponent only if ``**`` calls another ufunc than ``power`` for it."""
    return (exponent,) if type(exponent) in (int, float) and (type(exponent), exponent) in POWER_SHORT_CUTS else ()


def is_plain(dtype: object) -> bool:
    """Complex loops give other bits when an array is cut elsewhere. C has no portable half or long double."""
    return isinstance(dtype, np.dtype) and dtype.char in "?bBhHiIlLqQfd" and dtype.isnative


class Lowered:
    """A program as steps over numbered values. Each cast that NumPy would make silently is a step of its own."""

    def __init__(
        self, input_types: Sequence[OperandType], instructions: Sequence[Instruction], outputs: Sequence[int]
    ) -> None:
        self.input_types = tuple(_BOOL if kind is bool else kind for kind in input_types)
        self.dtypes: list[DType] = []  # by value
        self.leaves: list[Leaf] = []
        self.steps: list[Step] = []
        self.must_be_scalar: set[int] = set()  # values
        self.must_not_be_negative: set[int] = set()
        self.shortest_row = 0  # not 0 if there is a reduction
        self._types = list(self.input_types)  # by register
        self._values: dict[tuple[int, DType], int] = {}  # by register and dtype
        for self._position, instruction in enumerate(instructions):
            if not all(0 <= register < len(self._types) for register in instruction.operands):
                raise ValueError(f"instruction {self._position} reads a register that is not written before it")
            value = self._lower(instruction)
            if value is None or self.dtypes[value] != instruction.dtype:
                raise Unsupported(f"{instruction} cannot be fused")
            self._values[len(self._types), instruction.dtype] = value
            self._types.append(instruction.dtype)
        if not all(len(input_types) <= register < len(self._types) for register in outputs):
            raise ValueError("an output must be a register that an instruction writes")
        self.outputs = [self._read(register, self._types[register]) for register in outputs]
        for step in reversed(self.steps):
            if step.results[0] in self.must_be_scalar:
                self.must_be_scalar.update(step.operands)

    def _new_value(self, dtype: DType) -> int:
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1

    def _leaf(self, dtype: DType, source: int, constant: float = 0) -> int:
        self.leaves.append(Leaf(self._new_value(dtype), source, constant))
        return self.leaves[-1].value

    def _step(self, kind: int, function: Any, operands: Sequence[int], dtype: DType, name: str = "") -> int:
        result = self._new_value(dtype)
        self.steps.append(Step(kind, function, tuple(operands), (result,), self._position, name or function.__name__))
        return result

    def _apply(self, ufunc: np.ufunc, *operands: int) -> int:
        return self._step(LOOP, ufunc, operands, self.dtypes[operands[0]])

    def _convert(self, value: int, dtype: DType, name: str) -> int:
        if self.dtypes[value] == dtype:
            return value
        # What a float that is out of range becomes can differ between a loop's vector part and its tail.
        if self.dtypes[value].kind == "f" and dtype.kind in "iu":
            raise Unsupported("a cast from float to integer cannot be fused")
        return self._step(CONVERT, None, [value], dtype, name)

    def _read(self, register: int, dtype: Any, name: str = "cast") -> int:
        if (register, dtype) not in self._values:
            own = self._types[register]
            if own is float and dtype.kind in "iu":
                raise Unsupported("a cast from float to integer cannot be fused")
            if isinstance(own, np.dtype) and own != dtype:
                return self._convert(self._read(register, own), dtype, name)
            self._values[register, dtype] = self._leaf(dtype, register)
        return self._values[register, dtype]

    def _lower(self, instruction: Instruction) -> int | None:
        function, registers, dtype, options = instruction
        types = [self._types[register] for register in registers]
        if not is_plain(dtype) or not all(kind is int or kind is float or is_plain(kind) for kind in types):
            return None
        if isinstance(function, np.ufunc):
            return None if options else self._call(function, registers)
        if function is Function.WHERE:
            if len(types) != 3 or np.result_type(*(k() if isinstance(k, type) else k for k in types[1:])) != dtype:
                return None
            operands = [self._read(*pair, UNREPORTED) for pair in zip(registers, (_BOOL, dtype, dtype), strict=True)]
            return self._step(SELECT, None, operands, dtype, "where")
        if function is Function.CAST and len(types) == 1:
            value = self._read(registers[0], dtype)
            # An input is really copied, since the program may go on to overwrite it.
            is_leaf = any(leaf.value == value for leaf in self.leaves)
            return self._step(CONVERT, None, [value], dtype, "cast") if is_leaf else value
        if not types or not isinstance(types[0], np.dtype):
            return None
        if function is Function.TRUNCATE:
            if len(types) != 1 or types[0].kind != "f" or dtype.kind not in "iu":
                return None
            return self._step(CONVERT, None, [self._read(registers[0], types[0])], dtype, "cast")
        if function is Function.CLIP:
            ufuncs = {(True, True): CLIP_UFUNC, (True, False): np.maximum, (False, True): np.minimum}
            return self._call(ufuncs.get(options, np.positive), registers)
        if function is Function.POW and len(types) == 2:
            short_cut = POWER_SHORT_CUTS.get((types[1], *options)) if isinstance(types[1], type) else None
            if short_cut is np.square or (short_cut is not None and types[0].kind == "f"):
                return self._call(short_cut, registers[:1])
            return None if types[0] == _BOOL else self._call(np.power, registers)
        if len(types) != 1 or types[0] != dtype:  # a reduction that casts is cut up by NumPy's buffer
            return None
        if function is Function.ROUND:
            return self._round(self._read(registers[0], dtype), *options)
        return self._reduce(function, self._read(registers[0], dtype), *options)

    def _call(self, ufunc: np.ufunc, registers: Sequence[int]) -> int | None:
        # The sign of a zero from fmax or fmin depends on where the array is cut.
        if ufunc.nout != 1 or ufunc.signature or ufunc in (np.fmax, np.fmin) or not ufunc.nin == len(registers) <= 3:
            return None
        types = [self._types[register] for register in registers]
        if ufunc in _COMPARISONS and any(kind is int for kind in types):
            # NumPy compares integers with a Python int of any size. One that does not fit is refused at the run.
            types = [next((k for k in types if isinstance(k, np.dtype) and k.kind in "iu"), kind) for kind in types]
        try:
            *dtypes, result = ufunc.resolve_dtypes((*types, None))
        except TypeError:
            return None
        if not all(map(is_plain, (*dtypes, result))):
            return None
        operands = [self._read(*pair, ufunc.__name__) for pair in zip(registers, dtypes, strict=True)]
        if ufunc is np.power or ufunc is CLIP_UFUNC:
            # These have other loops for scalars, and a block can make a broadcast operand look like one.
            self.must_be_scalar.update(operands[1:])
        if ufunc is np.power and result.kind != "f":
            if types[1] is not int:  # the loop would raise for a negative exponent
                return None
            self.must_not_be_negative.add(operands[1])
        return self._step(LOOP, ufunc, operands, result)

    def _round(self, value: int, decimals: Any = 0) -> int | None:
        if self.dtypes[value].kind != "f" or type(decimals) is not int or abs(decimals) > 22:  # 1e22 is still exact
            return None
        if not decimals:
            return self._apply(np.rint, value)
        scale = self._leaf(self.dtypes[value], CONSTANT, float(10 ** abs(decimals)))
        there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
        return self._apply(back, self._apply(np.rint, self._apply(there, value, scale)), scale)

    def _reduce(self, function: Function, value: int, ddof: Any = 0) -> int | None:
        dtype = self.dtypes[value]
        self.shortest_row = max(self.shortest_row, 2)
        if function in _REDUCERS:
            if function is Function.SUM and dtype.kind != "f" and dtype.itemsize < 8:
                return None
            return self._step(REDUCE, _REDUCERS[function], [value], dtype, "reduce")
        if dtype.kind != "f" or type(ddof) is not int or not 0 <= ddof < MAX_ROW:
            return None
        mean = self._average(value, 0)
        if function is Function.MEAN:
            return mean
        self.shortest_row = max(self.shortest_row, ddof + 1)
        squares = self._apply(np.square, self._apply(np.subtract, value, mean))
        variance = self._average(squares, ddof)
        return variance if function is Function.VAR else self._apply(np.sqrt, variance)

    def _average(self, value: int, ddof: int) -> int:
        """NumPy's count is an ``intp``, so it divides in double precision."""
        dtype = self.dtypes[value]
        total = self._convert(self._step(REDUCE, np.add, [value], dtype, "reduce"), _FLOAT64, "divide")
        return self._convert(self._apply(np.divide, total, self._leaf(_FLOAT64, ROW_LENGTH, ddof)), dtype, "divide")

    def along_rows(self, leaves: Sequence[int]) -> set[int]:
        """The values that change along a row, if these leaves do."""
        varying = set(leaves)
        for step in self.steps:
            if step.kind != REDUCE and not varying.isdisjoint(step.operands):
                varying.update(step.results)
        return varying


def assign_slots(steps: Sequence[Step], outputs: Sequence[int]) -> dict[int, int]:
    """A scratch slot for each computed value, as few as can be. A result never shares one with its operands."""
    last_use = {value: position for position, step in enumerate(steps) for value in (*step.operands, *step.results)}
    slots: dict[int, int] = {}
    free: list[int] = []
    for position, step in enumerate(steps):
        for value in step.results:
            slots[value] = free.pop() if free else max(slots.values(), default=-1) + 1
        for value in dict.fromkeys((*step.operands, *step.results)):
            if value in slots and last_use[value] == position and value not in outputs:
                free.append(slots[value])
    return slots
