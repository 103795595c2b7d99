"""Running a cheap op on the caller, since handing it to a worker would cost more."""

from __future__ import annotations

import dataclasses
from time import perf_counter
from typing import Any

from .._base.call_site import user_site
from .._base.op_def import CHEAP
from .._devices.buffers import copy_with_strides, is_only_reference, is_sole_owner
from .._placement.rules import is_local
from .._runtime.copies import transfer
from .._runtime.loop_watch import OPS_PER_NOTE, note_inline_work
from .._runtime.plan import Plan
from .._runtime.records import NodeRecord
from .._scheduler.node import Value, next_node_id
from .._scheduler.scheduler import COMPLETED


def run_inline(plan: Plan, operands: list[Any]) -> list[Value] | Plan:
    """The results, or the plan to enqueue instead."""
    op, runtime = plan.op, plan.pool.runtime
    arrays = [operand.data if type(operand) is Value else operand for operand in operands]
    if op.mutates and not _take_buffers(op.mutates, operands, arrays):
        return plan
    start = perf_counter() if runtime.profiles else 0.0
    try:
        result = plan.kernel(*arrays)
    except Exception as error:
        # The node is enqueued to fail, so that the error comes on waiting, as it does in every other mode.
        # Its traceback leads to the user's frames, which hold the handle.
        return _failing(plan, error.with_traceback(None))
    node_id = next_node_id()
    if not runtime.count_inline() % OPS_PER_NOTE:
        note_inline_work()
    if op.outputs is None:
        values = [Value(node_id, plan.types[0], result)]
        if op.is_view:
            values[0].base = operands[0].base or operands[0]
    else:
        values = [Value(node_id, array_type, data) for array_type, data in zip(plan.types, result, strict=True)]
    if start:
        trace = NodeRecord.of(node_id, plan, operands, user_site(), runtime.profiles)
        trace.ran("CPU:0 caller", start, perf_counter())
        trace.publish(COMPLETED)
    return values


def run_after_close(plan: Plan, operands: list[Any]) -> list[Value]:
    """Run an op with one result when no worker is left, and so every input has ended."""
    if plan.pool.runtime.forked or not is_local(plan.home.device):
        raise plan.pool.runtime.closed_error()
    result = Value(next_node_id(), plan.types[0])
    inputs = [operand for operand in operands if type(operand) is Value]
    result.failure = next((value.failure for value in inputs if value.failure is not None), None)
    if result.failure is None:
        arrays = [operand.data if type(operand) is Value else operand for operand in operands]
        for position, target in plan.copies:
            arrays[position] = transfer(operands[position].type.memory.driver, target.driver)(arrays[position])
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
