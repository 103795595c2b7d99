"""Writes that run on their caller, whatever their size: to memory that is exported, and those that NumPy may refuse.

A refused write must raise at the call, and leave the array as NumPy leaves it. Only NumPy's own call does that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._base.exception_handlers import is_caught
from .._base.numpy_warnings import call_for_user, current_errstate
from .._base.op_def import Attrs, Errors
from .._base.thresholds import CHEAP
from .._placement.scope import current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.runtime import Runtime
from .._runtime.suspend import Steps, block_on, has_event_loop
from .._runtime.waits import ended, on_host
from .._scheduler.node import Value, next_node_id
from .data_errors import (
    REASON,
    REMEDY,
    UNDECLARED,
    doubts_about,
    errstate_errors,
    has_doubts,
    may_block,
    warning_errors,
)
from .sharing import shared_memory
from .state import HandleState

_EXPORTED = "a write to memory that an array from np.asarray() or DLPack shares runs on its caller"


def waits_for_refusal(errors: Errors, runtime: Runtime) -> bool:
    """Whether a write that can raise these waits to learn if it does.

    It takes a handler to make it wait on an event loop, for a warning that a filter raises, or for a user's function
    that has declared nothing about its result.
    """
    unlikely = warning_errors()
    if errors is UNDECLARED:
        errors, unlikely = (), unlikely + errors
    errors += errstate_errors(current_errstate())
    if not (errors or unlikely) or not may_block(runtime, current_scope()):
        return False
    return bool(errors and not has_event_loop()) or is_caught(errors + unlikely)


def check_sources(target: HandleState, arguments: Sequence[Any]) -> None:
    """Wait for each source that an op's data may yet fail, and raise its error, which would else destroy the target."""
    for argument in arguments if has_doubts() and current_scope().tracer is None else ():
        if isinstance(argument, HandleState):
            if argument is target or argument._ready() is not None or argument._is_exported():
                continue
            argument = argument._operand()
        if type(argument) is Value and argument.accessor is not None:  # such a view has no node of its own
            argument = argument.base
        errors = doubts_about(argument) if type(argument) is Value else ()
        if errors and waits_for_refusal(errors, argument.type.runtime):
            block_on(ended(argument), None, REASON, REMEDY)
            if argument.failure is not None and not argument.failure.cancelled:  # else the write is skipped
                raise argument.failure.retrieve()


def is_at_hand(operand: Any) -> bool:
    """Whether it is small, and on the host, so that using it would not hold up an event loop."""
    if isinstance(operand, HandleState):
        if operand._ready() is not None:
            return operand._type().nbytes <= 8 * CHEAP
        operand = operand._value if operand._is_view() or operand._storage is None else operand._storage.value
        if operand is None:
            return False
    if type(operand) is not Value:
        return True
    return operand.data is not None and operand.type.in_host_memory and operand.data.nbytes <= 8 * CHEAP


def data_of_index(index: Value) -> Any:
    """The elements of an index array, for a write to check their bounds. None if it must not wait for them."""
    may_look = is_at_hand(index) or waits_for_refusal((IndexError,), index.type.runtime)
    return block_on(on_host(index), None, REASON, REMEDY) if may_look and current_scope().tracer is None else None


def write_directly(action: Callable[..., Any], target: HandleState, arguments: Sequence[Any], attrs: Attrs) -> None:
    """Wait for the operands, and call ``action`` on the target's own memory, which is the host's."""
    reason = _EXPORTED if target._is_exported() else REASON
    arrays = block_on(_arrays(target, arguments), None, reason, "Await its operands first.")
    try:
        _count_write(target)
        call_for_user(functools.partial(action, **attrs), arrays, None)
    finally:
        _count_write(target)
        arrays.clear()  # a traceback would keep the export alive


def _arrays(target: HandleState, arguments: Sequence[Any]) -> Steps[list[Any]]:
    """The target comes last, so that a failed operand leaves it alone."""
    arrays = []
    for argument in arguments:
        if isinstance(argument, HandleState) and not argument._is_scalar() and _is_shared(argument, target):
            argument = yield from shared_memory(argument)
        elif isinstance(argument, HandleState | Value):
            value = argument if type(argument) is Value else argument._current()  # type: ignore[union-attr]
            argument = yield from on_host(value)
            argument = argument[()] if value.type.scalar and not argument.ndim else argument
        arrays.append(argument)
    return [(yield from shared_memory(target)), *arrays]


def _is_shared(source: HandleState, target: HandleState) -> bool:
    """A value of such a source would cost a copy: of the source, or of the target whose buffer it would hold."""
    return source._is_exported() or source._storages()[0] is target._storages()[0]


def _count_write(target: HandleState) -> None:
    with CALL_LOCK:
        for storage in target._storages():
            storage.node_id = next_node_id()
