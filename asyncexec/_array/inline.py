"""Running a cheap op on the caller, since handing it to a worker would cost more."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from .._base.call_site import Site, user_site
from .._base.interruptions import raise_if_foreign
from .._base.ndarrays import broadcast_elements, elements
from .._base.numpy_warnings import call_for_user
from .._base.thresholds import CHEAP
from .._devices.buffers import copy_with_strides, is_only_reference, is_sole_owner, lease_if_fresh
from .._fusion.direct import call_small
from .._placement.rules import is_local
from .._runtime.blas import blas_turn
from .._runtime.copies import transfer
from .._runtime.plan import Plan
from .._runtime.records import NodeRecord
from .._scheduler.node import Value, next_node_id
from .._scheduler.scheduler import COMPLETED


def cost_of(plan: Plan, operands: list[Any]) -> float:
    """What the call costs on these operands, which are computed."""
    if not (plan.unit_cost or plan.strided_cost):
        return plan.cost
    arrays = [operand.data for operand in operands if type(operand) is Value]
    if plan.unit_cost:
        return plan.unit_cost * broadcast_elements(arrays[0], arrays[-1])
    return plan.strided_cost if False in [array.flags.c_contiguous for array in arrays] else plan.cost


def run_inline(plan: Plan, operands: list[Any], site: Site | None = None) -> list[Value] | Plan:
    """The results, or the plan to enqueue instead."""
    op, runtime = plan.op, plan.pool.runtime
    arrays = [operand.data if type(operand) is Value else operand for operand in operands]
    if op.mutates and not _take_buffers(op.mutates, operands, arrays):
        return plan
    start = perf_counter() if runtime.profiles else 0.0
    try:
        result = None
        if plan.ufunc is not None:
            result = call_small(plan.ufunc, arrays[0], arrays[1] if len(arrays) == 2 else None)
        if result is not None:
            results = [result]
            del result  # or it would not seem fresh
        elif plan.is_heavy_blas:
            with blas_turn():
                results = [call_for_user(plan.kernel, arrays, site)]
        else:
            results = [call_for_user(plan.kernel, arrays, site)]
    except Exception as error:
        raise_if_foreign(error)
        # The node is enqueued to fail, so that the error comes on waiting, as it does in every other mode.
        # Its traceback leads to the user's frames, which hold the handle.
        return _failing(plan, error.with_traceback(None))
    node_id = next_node_id()
    runtime.count_inline()
    if op.outputs is not None:
        results = list(results[0])
    values = []
    for position in range(len(plan.types)):
        if elements(results[position]) > CHEAP:  # a smaller array costs little to copy at its first write
            lease_if_fresh(results, position)
        values.append(Value(node_id, plan.types[position], results[position]))
    if op.is_view:
        values[0].base = operands[0].base or operands[0]
    if start:
        trace = NodeRecord.of(node_id, plan, operands, site or user_site(), runtime.profiles)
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

    failing = plan.failing(fail)
    failing.raises = None if plan.raises is None else (type(error),)
    return failing
