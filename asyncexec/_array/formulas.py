"""Elementwise ops on arrays too small for a worker, put off until their result is needed and then run in one pass.

A node costs as much as an op on tens of thousands of elements. A formula costs a few objects, and the caller computes
it. It reads its operands' buffers, so whoever writes to a storage first computes the formulas that read it.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from .._base.call_site import Site, site_text, user_site, warn_at
from .._base.environment import Environment, current_environment, is_catching_warnings
from .._base.ndarrays import broadcasts_to, elements, float_kind, is_row_major, rank
from .._base.numpy_warnings import call_in_errstate, call_quietly, current_errstate
from .._base.thread_modes import float_mode, swap_float_mode
from .._base.thresholds import WORTH_BUILDING, WORTH_POOLING, ufunc_cost
from .._fusion.builder import Builder, Form, form_of, ignored_in
from .._fusion.direct import call_small
from .._runtime.call_lock import CALL_LOCK
from .pacing import call_with_buffers

_MAX_STEPS = 48
_MAX_OPEN = 16  # formulas that handles stand for
_SMALL_ENOUGH = 2**17  # elements

# By ``float_kind``.
_TYPES: tuple[Any, ...] = (np.dtype(np.float64), np.dtype(np.float32), float, int)
_ABSENT = len(_TYPES)

_open: list[weakref.ref[Any]] = []  # the storages that may still have a formula. The call lock guards it.


class Operation:
    """A ufunc on operands of certain types."""

    __slots__ = ("dtype", "form", "kind", "weight")

    def __init__(self, form: Form) -> None:
        self.form = form
        self.dtype = form.dtype
        self.kind = _TYPES.index(form.dtype)
        # Generous, since it bounds how long whoever needs the result is held up.
        self.weight = 1 if ufunc_cost(form.function) == 1 else 6 * form.dtype.itemsize


class Operations:
    """Those of one ufunc that give floats, by the kinds of their operands."""

    __slots__ = ("_found", "_ufunc")

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc
        self._found: list[Any] = [False] * (_ABSENT + 1) ** 2

    def find(self, first: int, second: int) -> Operation | None:
        position = first * (_ABSENT + 1) + second
        if self._found[position] is False:
            self._found[position] = _resolve(self._ufunc, first, second)
        return self._found[position]  # type: ignore[no-any-return]


def _resolve(ufunc: np.ufunc, first: int, second: int) -> Operation | None:
    types = (_TYPES[first],) if second == _ABSENT else (_TYPES[first], _TYPES[second])
    try:
        dtype = ufunc.resolve_dtypes((*types, None))[-1]
    except TypeError:
        return None
    form = form_of(ufunc, types, dtype) if dtype.char in "fd" else None
    return None if form is None else Operation(form)


class Formula:
    """A step, which has an ``operation``, or else an operand, which has ``data``. A step becomes one once computed."""

    __slots__ = (
        "cost",
        "data",
        "environment",
        "errstate",
        "first",
        "operation",
        "owner",
        "second",
        "shape",
        "site",
        "steps",
        "storage",
    )

    data: Any  # an array or a number
    storage: Any  # the array's. Holding it keeps nodes from taking over its buffer.
    operation: Operation | None
    first: Formula | None
    second: Formula | None
    shape: tuple[int, ...]
    steps: int  # a bound, as is the cost
    cost: float
    owner: Any  # a weak reference to the storage of its result
    errstate: object
    environment: Environment
    site: Site | None  # None once it has been computed, and has given its warnings


def operand_for(data: Any, storage: Any) -> Formula:
    operand = Formula.__new__(Formula)
    operand.data, operand.storage = data, storage
    operand.operation = operand.first = operand.second = None
    operand.steps = 0
    operand.cost = 0
    return operand


def _kind(formula: Formula | None) -> int:
    if formula is None:
        return _ABSENT
    return float_kind(formula.data) if formula.operation is None else formula.operation.kind


def combine(operations: Operations, first: Formula, second: Formula | None, most_cost: float) -> Formula | None:
    """None if it would cost more than that, or if one pass could give another layout or other warnings than NumPy's."""
    first_kind, second_kind = _kind(first), _kind(second)
    operation = None if first_kind < 0 or second_kind < 0 else operations.find(first_kind, second_kind)
    if operation is None:
        return None
    largest = first
    if second is not None and first.operation is None:
        largest = second if second.operation is not None or elements(second.data) > elements(first.data) else first
    shape = largest.data.shape if largest.operation is None else largest.shape
    errstate, environment = current_errstate(), current_environment()
    # Whoever catches warnings wants them before that block is over.
    if is_catching_warnings() or environment.may_raise or environment.has_users_allocator or ignored_in(errstate) < 0:
        return None
    if not _can_join(first, shape, errstate, environment) or not _can_join(second, shape, errstate, environment):
        return None
    count = 1.0
    for length in shape:
        count *= length
    if _holds_much_more(first, count) or _holds_much_more(second, count):
        return None
    cost = operation.weight * count
    step = Formula.__new__(Formula)
    step.steps = 1 + first.steps + (0 if second is None else second.steps)
    step.cost = cost + first.cost + (0 if second is None else second.cost)
    if step.steps > _MAX_STEPS or step.cost > most_cost:
        return None
    step.operation, step.first, step.second = operation, first, second
    step.shape, step.errstate, step.environment, step.site = shape, errstate, environment, user_site()
    step.data = step.storage = step.owner = None
    return step


def _can_join(formula: Formula | None, shape: tuple[int, ...], errstate: object, environment: Environment) -> bool:
    if formula is None:
        return True
    if formula.operation is None:
        return is_row_major(formula.data) and broadcasts_to(formula.data, shape)
    if formula.errstate is not errstate or formula.environment.float_mode != environment.float_mode:
        return False
    return formula.shape is shape or formula.shape == shape


def _holds_much_more(formula: Formula | None, count: float) -> bool:
    """A small view would keep the whole of a large array alive."""
    if formula is None or formula.storage is None:
        return False
    return elements(formula.storage.root) > max(4 * count, _SMALL_ENOUGH)


def open_formula(formula: Formula, storage: Any) -> None:
    """``storage`` stands for its result from now on. Call with the call lock held."""
    formula.owner = weakref.ref(storage)
    _open.append(formula.owner)
    if len(_open) > 2 * _MAX_OPEN:
        for oldest in _open_storages()[:-_MAX_OPEN]:
            oldest.refresh()


def _open_storages() -> list[Any]:
    storages = []
    for reference in _open[:]:
        storage = reference()
        if storage is not None and storage.formula is not None:
            storages.append(storage)
    # Not a new list, since a finaliser may have added to it meanwhile.
    for position in range(len(_open) - 1, -1, -1):
        storage = _open[position]()
        if storage is None or storage.formula is None:
            del _open[position]
    return storages


def compute_readers_of(source: Any) -> None:
    """Before a write to that storage. Call with the call lock held."""
    for storage in reversed(_open_storages()):  # the newest first, whose pass computes those that it contains
        if reads(storage.formula, source):
            storage.refresh()


def compute_open_formulas() -> None:
    with CALL_LOCK:
        storages = _open_storages()
    for storage in reversed(storages):
        storage.refresh()


def reads(formula: Formula | None, storage: Any) -> bool:
    if formula is None:
        return False
    return formula.storage is storage or reads(formula.first, storage) or reads(formula.second, storage)


class Pass:
    """A formula as it stands now. Another thread may compute any of its steps meanwhile."""

    def __init__(self, last: Formula, target: Any) -> None:
        self.steps: list[Formula] = []
        self._shape = last.shape
        self._count = 1.0
        for length in self._shape:
            self._count *= length
        self._errstate = last.errstate
        self._target = target
        self._builder = Builder()  # with an op for each step
        self._operands: list[Formula] = []
        self._kept: list[int] = []  # the steps whose results are written out
        self._owners: list[Any] = []  # of those. The target has none.
        self._outputs: list[Any] = []
        self._add(last, last)

    def _add(self, formula: Formula, last: Formula) -> int:
        operation, first, second = formula.operation, formula.first, formula.second
        if operation is None or first is None:
            if rank(formula.data):
                for position in range(len(self._builder.inputs)):
                    if self._builder.inputs[position] is formula.data:
                        return position
            self._operands.append(formula)
            return self._builder.add_input(formula.data)
        for position in range(len(self.steps)):
            if self.steps[position] is formula:
                return ~position
        left = self._add(first, last)
        operands: tuple[int, ...] = (left,)
        if second is not None:
            operands = (left, self._add(second, last))
        owner = None if formula.owner is None else formula.owner()
        # What is assigned, or added in place, is most likely a temporary.
        is_assigned = self._target is not None and (formula is last or (last.owner is None and formula is last.second))
        was_computed = formula.site is None  # so it has several uses, and this is the last time
        if owner is not None and (owner.formula is not formula or (is_assigned and not was_computed)):
            owner = None
        if owner is not None or was_computed or formula is last:
            self._kept.append(len(self.steps))
            self._owners.append(owner)
        self.steps.append(formula)
        return self._builder.add_op(operation.form, operands)

    def run(self, pool: Any, may_share: bool, jit: bool) -> None:
        """``pool`` has buffers, and workers that may assist. It is None once they have ended."""
        count = self._count
        is_worth_it = len(self.steps) > 1 or self._target is not None or (may_share and count >= WORTH_BUILDING)
        program = self._builder.program(self._kept, count) if is_worth_it else None
        if program is None or not self._run_fused(program, pool, may_share, jit):
            if pool is None or count < WORTH_POOLING:
                self._run_in_turn()
            else:
                call_with_buffers(pool, self._run_in_turn, ())
        for step in self.steps:
            step.site = None

    def _run_fused(self, program: Any, pool: Any, may_share: bool, jit: bool) -> bool:
        self._outputs = []
        for position in self._kept:
            is_target = self._target is not None and position == len(self.steps) - 1
            self._outputs.append(self._target if is_target else self._empty(self._builder.forms[position].dtype, pool))
        team, notify = (pool.team, pool.request_help) if may_share else (None, None)
        ignored = ignored_in(self._errstate)
        run = program.run(self._shape, self._builder.inputs, self._outputs, team, None, jit, notify, ignored)
        if run is None:
            return False
        for position, text in self._builder.warnings(run, ignored):
            site = self.steps[position].site
            if site is not None and self.is_current():
                try:
                    warn_at(site, text, RuntimeWarning)
                except Exception as error:  # a filter made it an error
                    _note(error, self._builder.forms[position].function.__name__, site)
                    raise
        return True

    def _empty(self, dtype: Any, pool: Any) -> Any:
        if pool is None or self._count < WORTH_POOLING:
            return np.empty(self._shape, dtype)
        return call_with_buffers(pool, np.empty, (self._shape, dtype))

    def _run_in_turn(self) -> None:
        results: list[Any] = []
        for position in range(len(self.steps)):
            ufunc, operands = self._builder.forms[position].function, self._builder.operands[position]
            arguments = [self._builder.inputs[at] if at >= 0 else results[~at] for at in operands]
            result = call_small(ufunc, arguments[0], None if len(arguments) == 1 else arguments[1])
            if result is None:
                site = self.steps[position].site
                try:
                    result = (
                        call_in_errstate(self._errstate, ufunc, arguments, site)
                        if site
                        else call_quietly(ufunc, arguments)
                    )
                except Exception as error:
                    _note(error, ufunc.__name__, site)
                    raise
            results.append(result)
        self._outputs = [results[position] for position in self._kept]
        if self._target is not None:
            self._target[...] = results[-1]
            self._outputs[-1] = self._target

    def is_current(self) -> bool:
        """If not, an operand may have been written while it ran."""
        for step in self.steps:
            if step.operation is None:
                return False
        return True

    def publish(self) -> None:
        """Give the results to their storages. Call with the call lock held."""
        for number in range(len(self._kept)):
            step, owner = self.steps[self._kept[number]], self._owners[number]
            if self._outputs[number] is self._target or (owner is not None and owner.formula is not step):
                continue
            step.data, step.storage, step.steps, step.cost = self._outputs[number], owner, 0, 0
            step.operation = None
            if owner is not None:
                owner.take_result(step.data)
            step.first = step.second = None


def _note(error: Exception, name: str, site: Site | None) -> None:
    if site is not None:
        error.add_note(f"asyncexec: in {name} on CPU:0, called at {site_text(site)}")


def compute_formula(formula: Formula, target: Any, pool: Any, may_share: bool, jit: bool) -> None:
    """Give it to its storage, or else write it to ``target``, which takes the call lock."""
    while formula.operation is not None:
        one_pass = Pass(formula, target)
        mode = float_mode()
        try:
            swap_float_mode(formula.environment.float_mode)
            one_pass.run(pool, may_share, jit)
        finally:
            swap_float_mode(mode)
        with CALL_LOCK:
            if target is not None or one_pass.is_current():
                one_pass.publish()
                return
    if target is not None:
        target[...] = formula.data
