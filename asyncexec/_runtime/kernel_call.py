"""Running one node's kernel, and turning whatever it raises into a failure."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import Sequence
from typing import Any

from .._base.call_site import site_text
from .._base.device_spec import short_name
from .._base.ndarrays import elements
from .._base.numpy_warnings import call_for_user, call_users_kernel
from .._base.thread_modes import swap_float_mode
from .._base.thresholds import CHEAP
from .._devices.buffers import lease_if_fresh
from .._fusion.direct import call_small
from .._placement.scope import enter_scope
from .._scheduler.failure import Failure
from .._scheduler.node import Cell, Node
from .blas import blas_turn
from .call_lock import CALL_LOCK
from .plan import Plan

Outcome = Sequence[Any] | Failure

# Raised again in a waiter, these would be taken for signals of its own coroutine or generator.
_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit, asyncio.CancelledError)
_CHEAP = CHEAP
_NO_TURN = contextlib.nullcontext()


def run_node(node: Node) -> Outcome:
    """For the executor's own threads, which get no signals: whatever is raised is the node's failure."""
    environment = node.environment
    mode = swap_float_mode(environment.float_mode)
    try:
        return _run_node(node, environment.has_users_allocator)
    except Exception as error:
        return failure_of(node, node.plan, error)
    finally:
        swap_float_mode(mode)


def _run_node(node: Node, needs_context: bool) -> Outcome:
    plan: Plan = node.plan
    if plan.ufunc is not None and plan.cost <= _CHEAP and not needs_context:
        operands = node.operands()
        result = call_small(plan.ufunc, operands[0], operands[1] if len(operands) == 2 else None)
        if result is not None:
            return [result]
        del operands  # or the kernel's inputs would seem to have another holder
    outcome: Sequence[Any] | BaseException = node.context.run(_call, node)
    return failure_of(node, node.plan, outcome) if isinstance(outcome, BaseException) else outcome


def _call(node: Node) -> Sequence[Any] | BaseException:
    plan: Plan = node.plan
    op = plan.op
    try:
        results = [_run_kernel(node, plan)] if op.outputs is None else list(_run_kernel(node, plan))
        if op.custom is not None or len(results) != len(plan.types):
            _check_results(plan, results)
    except BaseException as error:
        return error
    for position in range(len(results)):
        if elements(results[position]) > CHEAP:  # a smaller array costs little to copy at its first write
            lease_if_fresh(results, position)
    return results


def _run_kernel(node: Node, plan: Plan) -> Any:
    operands = node.operands()
    if plan.op.custom is not None:
        enter_scope(runtime=plan.home.runtime, kernel=node, no_blocking=False)
        return call_users_kernel(plan.kernel, operands, node.site)
    if not plan.mutates:
        return _run_built_in(node, plan, operands)
    try:
        take_buffers(node, operands)
        return _run_built_in(node, plan, operands)
    except MemoryError:
        for position in range(plan.mutates):  # for the scheduler to pass on
            if node.arguments[position].data is None:
                node.arguments[position].data = operands[position]
        raise


def _run_built_in(node: Node, plan: Plan, operands: list[Any]) -> Any:
    site = node.site
    if plan.is_short:
        return call_for_user(plan.kernel, operands, site)
    with blas_turn() if plan.is_heavy_blas else _NO_TURN:
        return plan.home.runtime.buffers.call(call_for_user, plan.kernel, operands, site)


async def run_async_node(node: Node) -> Outcome:
    """Called in the node's own context."""
    outcome = await _call_async(node)
    return failure_of(node, node.plan, outcome) if isinstance(outcome, BaseException) else outcome


async def _call_async(node: Node) -> Sequence[Any] | BaseException:
    plan: Plan = node.plan
    enter_scope(runtime=plan.home.runtime, kernel=node, no_blocking=True)
    if sniffio := sys.modules.get("sniffio"):
        sniffio.current_async_library_cvar.set("asyncio")  # the caller's context may say trio
    try:
        results: Sequence[Any] = await plan.kernel(*node.operands())
        _check_results(plan, results)
    except BaseException as error:
        return error
    return results


def take_buffers(node: Node, operands: list[Any]) -> None:
    plan: Plan = node.plan
    for position in range(plan.op.mutates):
        cell = node.arguments[position]
        if cell.held:
            with CALL_LOCK:  # the write's caller holds the old value until it leaves this
                pass
        if cell() is None and cell.consumer_count == 1:
            cell.data = None
        plan.types[position].memory.driver.make_exclusive(operands, position)


def _check_results(plan: Plan, results: Sequence[Any]) -> None:
    if len(results) != len(plan.types):
        raise ValueError(f"{plan.op.name} gave {len(results)} results, but {len(plan.types)} were expected")
    for position, (data, array_type) in enumerate(zip(results, plan.types, strict=True)):
        shape, dtype = array_type.memory.driver.describe(data)
        if (array_type.shape is not None and shape != array_type.shape) or (
            array_type.dtype is not None and dtype != array_type.dtype
        ):
            raise ValueError(
                f"result {position} of {plan.op.name} has shape {shape} and dtype {dtype}, "
                f"but infer promised shape {array_type.shape} and dtype {array_type.dtype}"
            )


def inherited_failure(node: Node, failed: dict[Cell, Failure]) -> Failure | None:
    """Among nodes that ran together: the failure of one of ``node``'s inputs."""
    for cell in node.inputs if failed else ():
        if cell in failed:
            return failed[cell]
    return None


def failure_of(node: Node, plan: Plan, error: BaseException) -> Failure:
    if isinstance(error, _CONTROL_FLOW):
        cause, error = error, RuntimeError(f"the kernel of {plan.op.name} raised {error!r}")
        error.__cause__ = cause
    device = short_name(plan.home.device.name)
    note = f"asyncexec: in {plan.op.name} (node {node.id}) on {device}, called at {site_text(node.site)}"
    notes = getattr(error, "__notes__", [])
    if isinstance(notes, list | tuple):
        vars(error)["__notes__"] = [*notes, note]  # add_note fails on a frozen exception
    return Failure(error)
