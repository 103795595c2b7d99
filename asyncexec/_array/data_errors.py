"""Errors that only an op's data decide, and raising them at the call for a caller that expects them.

Such an error normally comes on waiting. That would slip past an ``except`` around the call, and be lost if nobody
waits. So an op that can fail waits for its result in those two cases.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from contextvars import Context
from typing import Any

import numpy as np

from .._base.array_spec import DType
from .._base.environment import current_environment
from .._base.exception_handlers import is_caught, is_discarded
from .._base.numpy_warnings import current_errstate, modes_of
from .._base.op_def import Attrs, Errors, OpDef
from .._placement.scope import Scope
from .._runtime.runtime import Runtime
from .._runtime.suspend import block_on
from .._runtime.waits import computed
from .._scheduler.node import Value

REASON = "an error that the data decide is expected here"
REMEDY = "Put an await inside the try, or move the code to ae.to_thread()."

# What an operand can cause of which not even the dtype is known, as of a result of ``submit``.
UNDECLARED: Errors = (TypeError, ValueError, IndexError)
_WARNINGS = (RuntimeWarning, np.exceptions.ComplexWarning, np.exceptions.RankWarning)
_DEFAULT_ERRSTATE = Context().run(current_errstate)
_TEXT = "SUT"

_doubts: dict[weakref.ref[Value], Errors] = {}
_forget = _doubts.pop  # as a callback it runs no bytecode, in which a Ctrl-C would be lost


def listed_errors(op: OpDef, specs: Sequence[Any], attrs: Attrs) -> Errors:
    """Those in the op's record. Where that has a rule, it is asked only about operands of known dtypes."""
    if not callable(op.raises):
        return op.raises
    return op.raises(*specs, **attrs) if all(spec is None or spec.dtype is not None for spec in specs) else ()


def operand_errors(specs: Sequence[Any], result: DType | None, is_elementwise: bool) -> Errors:
    """Those that any op can meet: operands whose shapes or dtypes the data decide may not fit, nor text parse."""
    arrays = [spec for spec in specs if spec is not None and spec.shape != ()]
    if any(spec is not None and spec.dtype is None for spec in specs):
        return UNDECLARED
    if any(spec.shape is None for spec in arrays) and not (is_elementwise and len(arrays) == 1):
        return ValueError, IndexError
    kinds = {spec.dtype.kind for spec in specs if spec is not None and spec.dtype.kind in _TEXT}
    is_converted = bool(kinds) and (result is None or (result.kind != "b" and kinds != {result.kind}))
    return (ValueError, OverflowError, UnicodeError) if is_converted else ()


def errstate_errors(errstate: object) -> Errors:
    """What any arithmetic can raise under that ``np.errstate``."""
    return () if errstate is _DEFAULT_ERRSTATE else _errors_under(errstate)


@functools.lru_cache(maxsize=64)
def _errors_under(errstate: object) -> Errors:
    return (FloatingPointError,) if "raise" in modes_of(errstate).values() else ()


def warning_errors() -> Errors:
    """What any arithmetic can raise under the filters in force."""
    return _WARNINGS if current_environment().may_raise else ()


def note_doubts(errors: Errors | None, operands: list[Any], results: list[Value]) -> None:
    """Remember the results of a node that can fail on its data, or that waits for one that can."""
    found = () if errors is None or errors is UNDECLARED else errors
    if _doubts:
        for operand in operands:
            if type(operand) is Value and not found:
                found = doubts_about(operand)
    if found:
        for value in results:
            _doubts[weakref.ref(value, _forget)] = found


def doubts_about(value: Value) -> Errors:
    """What may yet come of waiting for it, because of some op's data."""
    if value.data is not None:
        return ()
    return _doubts.get(weakref.ref(value)) or (() if value.base is None else doubts_about(value.base))


def has_doubts() -> bool:
    return bool(_doubts)


def may_block(runtime: Runtime, scope: Scope) -> bool:
    return scope.tracer is None and not scope.forbids_blocking() and runtime.may_wait()


def raise_if_expected(errors: Errors, value: Value, scope: Scope) -> None:
    """Wait for the node of a built-in op that was just enqueued, if its caller expects an error that it can raise."""
    errors += errstate_errors(current_errstate()) + warning_errors()
    if errors and may_block(value.type.runtime, scope) and (is_discarded() or is_caught(errors)):
        block_on(computed(value), None, REASON, REMEDY)
