"""Wires ops into a fused program, keeps the programs for reuse, and words a run's flags as NumPy's warnings."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.array_spec import DType
from .._base.numpy_warnings import modes_of
from .._base.thresholds import WORTH_BUILDING
from .program import CAST, Instruction, Program, Run, complaints, ignored_flags, supports
from .steps import Function, OperandType

MAX_PROGRAMS = 512

_cache: dict[tuple[Any, ...], _Entry] = {}
_ignored: dict[object, int] = {}  # by errstate


class Form:
    """An op on operands of certain types, whatever their shapes. Its result is cast to ``stored``."""

    __slots__ = ("dtype", "function", "options", "stored", "types")

    def __init__(
        self, function: Any, types: tuple[OperandType, ...], dtype: DType, options: tuple[Any, ...], stored: DType
    ) -> None:
        self.function = function
        self.types = types
        self.dtype = dtype
        self.options = options
        self.stored = stored


def form_of(
    function: np.ufunc | Function,
    types: Sequence[OperandType],
    dtype: DType,
    options: tuple[Any, ...] = (),
    stored: DType | None = None,
) -> Form | None:
    """The same object for equal arguments, or None if the op cannot be fused. They are those of an ``Instruction``."""
    # A dtype compares equal to the Python type that it stands for, so the cache must tell them apart by class.
    stored = dtype if stored is None else stored
    return _form_of(function, dtype, stored, options, tuple(map(type, options)), *types)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=4096, typed=True)
def _form_of(function: Any, dtype: Any, stored: Any, options: Any, _: object, *types: Any) -> Form | None:
    if supports(function, types, dtype, options) and (stored == dtype or supports(CAST, (dtype,), stored)):
        return Form(function, types, dtype, options, stored)
    return None


class _Entry:
    __slots__ = ("elements", "program")

    def __init__(self) -> None:
        self.elements = 0.0  # computed without a program so far
        self.program: Program | None = None


class Builder:
    """Ops in the order of their evaluation. An operand is an input's position, or the complement of an op's."""

    def __init__(self) -> None:
        self.inputs: list[Any] = []
        self.forms: list[Form] = []
        self.operands: list[tuple[int, ...]] = []

    def add_input(self, value: Any) -> int:
        self.inputs.append(value)
        return len(self.inputs) - 1

    def add_op(self, form: Form, operands: tuple[int, ...]) -> int:
        self.forms.append(form)
        self.operands.append(operands)
        return -len(self.forms)

    def program(self, kept: list[int], elements: float = WORTH_BUILDING) -> Program | None:
        """The program that writes out the ops at those positions. None until its runs have had enough ``elements``."""
        key = tuple(self.forms + self.operands + kept)
        entry = _cache.get(key)
        if entry is None:
            if len(_cache) >= MAX_PROGRAMS:
                _cache.pop(list(_cache)[0], None)  # noqa: RUF015 (another thread may change it under an iterator)
            entry = _cache[key] = _Entry()
        if entry.program is None:
            entry.elements += elements
            if entry.elements >= WORTH_BUILDING:
                entry.program = self._new_program(kept)
        return entry.program

    def _new_program(self, kept: list[int]) -> Program:
        input_types: list[Any] = [None] * len(self.inputs)
        instructions: list[Instruction] = []
        results: list[int] = []
        for form, operands in zip(self.forms, self.operands, strict=True):
            for operand, operand_type in zip(operands, form.types, strict=True):
                if operand >= 0:
                    input_types[operand] = operand_type
            registers = tuple([operand if operand >= 0 else results[~operand] for operand in operands])
            instructions.append(Instruction(form.function, registers, form.dtype, form.options))
            if form.stored != form.dtype:
                instructions.append(Instruction(CAST, (len(input_types) + len(instructions) - 1,), form.stored))
            results.append(len(input_types) + len(instructions) - 1)
        return Program(input_types, instructions, [results[position] for position in kept])

    def _positions(self) -> list[int]:
        """For each instruction, the position of its op."""
        positions = []
        for position, form in enumerate(self.forms):
            positions += [position] * (1 if form.stored == form.dtype else 2)
        return positions

    def generated(self, run: Run) -> set[int]:
        """The positions of the ops that ran as generated code."""
        positions = self._positions()
        return {positions[instruction] for instruction in run.generated}

    def warnings(self, run: Run, ignored: int) -> list[tuple[int, str]]:
        """The position and the text of each warning that NumPy would have given, in its order."""
        flags = run.flags
        if not flags:
            return []
        positions = self._positions()
        calls: list[list[Any]] = []
        for instruction, name, bits in flags:
            position = positions[instruction]
            function = self.forms[position].function
            if type(function) is not np.ufunc:
                calls.append([position, name, bits])
            elif calls and calls[-1][0] == position:  # a ufunc reports the flags of its casts as its own
                calls[-1][2] |= bits
            else:
                calls.append([position, function.__name__, bits])
        return [(position, text) for position, name, bits in calls for _, text in complaints(bits & ~ignored, name)]


def ignored_in(errstate: object) -> int:
    """The floating-point flags that are ignored. Their complement, which is negative, if another does more than warn.

    An error must stop at its own op, and a callback must hear of it once: blocks can promise neither.
    """
    ignored = _ignored.get(errstate)
    if ignored is None:
        if len(_ignored) > 64:
            _ignored.clear()
        modes = modes_of(errstate)
        only_warns = set(modes.values()) <= {"ignore", "warn"}
        ignored = _ignored[errstate] = ignored_flags(modes) if only_warns else ~ignored_flags(modes)
    return ignored
