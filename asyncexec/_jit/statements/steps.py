"""Writes the steps of a plan that are not ops on arrays, and does each at once on the values at hand."""

from __future__ import annotations

import contextvars
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import plans
from .plans import FAILED, attempt, signature_of
from .values import Known, Untraceable

NUMPY_SCALARS: frozenset[Any] = frozenset(np.dtype(char).type for char in "?bBhHiIlLfd")
NUMBERS: frozenset[Any] = NUMPY_SCALARS | {int, float, bool}
INTEGERS = frozenset(kind for kind in NUMBERS if issubclass(kind, int | np.integer)) - {bool}
SCALARS: frozenset[Any] = NUMBERS | {str, type(None)}

UNSIZED = object()  # the value of an array whose length the data decide

_RAISING = contextvars.Context()
_RAISING.run(np.seterr, all="raise")

Step = tuple[int, int, tuple[int, ...], Any]  # its kind, the register that it writes, those that it reads, and more


class Steps:
    """Nothing changes before a plan's last step, so equal steps are written once."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.constants: list[Any] = []  # what the registers hold at the start
        self.slices: set[int] = set()  # the registers of those whose bounds are guarded
        self._written: dict[Any, Known] = {}
        self._constants: dict[Any, Known] = {}
        self._views: dict[int, Step] = {}  # by register

    def new(self, value: Any, is_blank: bool = False) -> Known:
        self.constants.append(None)
        return Known(len(self.constants) - 1, value, is_blank=is_blank)

    def constant(self, value: Any) -> Known:
        key = (type(value), repr(value)) if type(value) in (int, float, str, slice, tuple) else id(value)
        if key not in self._constants:
            self.constants.append(value)
            self._constants[key] = Known(len(self.constants) - 1, value, is_constant=True)
        return self._constants[key]

    def add(self, kind: int, target: int, operands: Iterable[Known], payload: Any = None) -> None:
        self.steps.append((kind, target, tuple(operand.register for operand in operands), payload))

    def call(self, function: Any, *operands: Known, may_warn: bool = False) -> Known:
        """A C function that changes nothing. It is done once and for all if its operands are constants."""
        key = (function, *(operand.register for operand in operands))
        if key not in self._written:
            value = attempt(function, tuple(operand.value for operand in operands), _RAISING if may_warn else None)
            if value is FAILED:
                self.add(plans.FAIL, self.new(None).register, operands, function)
                raise Untraceable("it raises, or runs other code")
            if function in _FOLDED and all(operand.is_constant for operand in operands):
                return self.constant(value)
            self._written[key] = self.new(value)
            is_item = function is operator.getitem and type(operands[0].value) is np.ndarray
            kind = plans.ITEM if is_item else plans.CALL_CHECKED if may_warn else plans.CALL
            self.add(kind, self._written[key].register, operands, function)
        return self._written[key]

    def view(self, function: Any, array: Known, *operands: Known) -> Known:
        """Each view is an object of its own, should the statements keep it."""
        result = self.call(function, array, *operands)
        if type(result.value) is not np.ndarray:
            if array.is_blank:
                raise Untraceable("it needs an element of an array that is not computed yet")
            return result
        registers = (array.register, *(operand.register for operand in operands))
        self._views[result.register] = plans.CALL, result.register, registers, function
        return Known(result.register, result.value, is_blank=array.is_blank)

    def take_view_again(self, known: Known) -> None:
        """Give it a register that no other view has."""
        if known.register in self._views:
            kind, _, operands, function = self._views[known.register]
            known.register = self.new(None).register
            self.steps.append((kind, known.register, operands, function))

    def pack(self, items: Sequence[Known]) -> Known:
        value = tuple(item.value for item in items)
        if all(item.is_constant and type(item.value) in _INDICES for item in items):
            return self.constant(value)
        key = (tuple, *(item.register for item in items))
        if key not in self._written:
            self._written[key] = self.new(value)
            self.add(plans.PACK, self._written[key].register, items)
        return self._written[key]

    def guard(self, kind: int, known: Known, expected: Any) -> None:
        if not known.is_constant and (kind, known.register) not in self._written:
            self._written[kind, known.register] = known
            self.add(kind, -1, [known], expected)

    def type_of(self, known: Known) -> type:
        """From here on the plan assumes it, and for an array its signature too."""
        kind = type(known.value)
        if known.value is UNSIZED:
            raise Untraceable("the length of an array depends on the data")
        if kind is np.ndarray:
            self.guard(plans.HAS_SIGNATURE, known, signature_of(known.value))
        else:
            self.guard(plans.HAS_TYPE, known, id(kind))  # a plan keeps no class of the user's alive
        return kind

    def require(self, value: Any, kinds: Iterable[type]) -> Known:
        if type(value) is not Known or self.type_of(value) not in kinds:
            raise Untraceable("a value has another type")
        return value

    def truth(self, value: Any) -> bool:
        known = self.require(value, SCALARS)
        self.guard(plans.HAS_TRUTH, known, bool(known.value))
        return bool(known.value)

    def fixed(self, value: Any) -> Any:
        """An option, such as an axis or a dtype, which the plan assumes from here on."""
        if type(value) is tuple or (type(value) is Known and self.type_of(value) is tuple):
            return tuple(map(self.fixed, self.items(value)))
        if type(value) is not Known:
            raise Untraceable("an option is an array")
        if type(value.value) in SCALARS or issubclass(type(value.value), np.dtype):
            self.guard(plans.EQUALS, value, value.value)
        elif type(value.value) is type and value.value in NUMBERS:
            self.guard(plans.IS, value, value.value)
        else:
            raise Untraceable("an option has another type")
        return value.value

    def items(self, value: Any) -> tuple[Any, ...]:
        if type(value) is tuple:
            return value
        known = self.require(value, (tuple, list))
        length = self.fixed(self.call(len, known))
        if length > 32:
            raise Untraceable("a sequence is long")
        return tuple(self.call(operator.getitem, known, self.constant(position)) for position in range(length))


_FOLDED = (slice, operator.neg, operator.add, operator.sub, operator.mul, operator.truediv, operator.contains)
_INDICES = (int, slice, type(None), type(...))
