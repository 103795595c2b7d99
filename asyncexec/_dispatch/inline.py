"""Running a cheap op on the caller, since handing it to a worker would cost more."""

from __future__ import annotations

import dataclasses
from time import perf_counter
from typing import Any

from .._backends.buffers import copy_with_strides, is_only_reference, is_sole_owner
from .._core.node import Value, next_node_id
from .._core.scheduler import COMPLETED
from .._placement.rules import is_local
from .._runtime.copies import transfer
from .._runtime.plan import Plan
from .._runtime.trace import Trace
from .._vocabulary.call_site import user_site
from .._vocabulary.op_def import CHEAP


def run_inline(plan: Plan, operands: list[Any]) -> list[Value] | Plan:
    """The results, or the plan to enqueue instead."""
    op, engine = plan.op, plan.lane.engine
    arrays = [operand.data if type(operand) is Value else operand for operand in operands]
    if op.mutates and not _take_buffers(op.mutates, operands, arrays):
        return plan
    start = perf_counter() if engine.profiles else 0.0
    try:
        result = plan.kernel(*arrays)
    except Exception as error:
        # The node is enqueued to fail, so that the error comes on waiting, as it does in every other mode.
        # Its traceback leads to the user's frames, which hold the handle.
        return _failing(plan, error.with_traceback(None))
    node_id = next_node_id()
    engine.count_inline()
    if op.outputs is None:
        values = [Value(node_id, plan.kinds[0], result)]
        if op.is_view:
            values[0].base = operands[0].base or operands[0]
    else:
        values = [Value(node_id, kind, data) for kind, data in zip(plan.kinds, result, strict=True)]
    if start:
        trace = Trace.of(node_id, plan, operands, user_site(), engine.profiles)
        trace.ran("CPU:0 caller", start, perf_counter())
        trace.publish(COMPLETED)
    return values


def run_after_close(plan: Plan, operands: list[Any]) -> list[Value]:
    """Run an op with one result when no worker is left, and so every input has ended."""
    if plan.lane.engine.forked or not is_local(plan.place.device):
        raise plan.lane.engine.closed_error()
    result = Value(next_node_id(), plan.kinds[0])
    inputs = [operand for operand in operands if type(operand) is Value]
    result.failure = next((value.failure for value in inputs if value.failure is not None), None)
    if result.failure is None:
        arrays = [operand.data if type(operand) is Value else operand for operand in operands]
        for position, target in plan.copies:
            arrays[position] = transfer(operands[position].kind.memory.driver, target.driver)(arrays[position])
        result.data = plan.kernel(*arrays)
    return [result]


def _take_buffers(count: int, operands: list[Any], arrays: list[Any]) -> bool:
    """False if a buffer would need a copy that is too large to make here."""
    for position in range(count):
        # Besides the two lists, the array being written holds its value, and that value its buffer.
        if is_only_reference(operands, position, besides=1) and is_sole_owner(arrays, position, besides=1):
            operands[position].copies = None
        elif arrays[position].size <= CHEAP:
            arrays[position] = copy_with_strides(arrays[position])
        else:
            return False
    return True


def _failing(plan: Plan, error: Exception) -> Plan:
    errors = [error]

    def fail(*operands: Any) -> None:
        raise errors.pop()

    return dataclasses.replace(plan, kernel=fail, claim=None, blockwise=None)
