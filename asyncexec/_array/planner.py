"""Deciding everything about a call that its operands' types, its attributes and the scope determine."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from .._base.array_spec import DType, Result, Spec, holds_objects
from .._base.device_spec import Device
from .._base.op_def import CHEAP, Attrs, CustomKernel, OpDef
from .._devices.interface import Kernel
from .._placement.memory_types import MemoryType, memory_type
from .._placement.policy import judge_copy
from .._placement.rules import Input, choose_device
from .._placement.scope import Scope
from .._runtime.batches import claim_batch
from .._runtime.blas import HEAVY_COST
from .._runtime.coordinator import SHORT_COST
from .._runtime.fusion.eligibility import MIN_ELEMENTS
from .._runtime.fusion.run import claim_fused
from .._runtime.plan import ArrayType, DeviceState, Plan
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .keys import literal_spec, snapshot_attribute

# Handing over one op also queues every cheap op that follows it, and that costs more than ops of this size take.
# BLAS gets more room: it has threads of its own, so a worker adds no parallelism.
_MEDIUM = MIN_ELEMENTS - 1
_MEDIUM_BLAS = HEAVY_COST - 1


def make_plan(runtime: Runtime, op: OpDef, operands: Sequence[Any], attrs: Attrs, scope: Scope) -> Plan:
    attrs = snapshot_attribute(dict(attrs))
    types = [operand.type if type(operand) is Value else None for operand in operands]
    specs = [spec_of(operand, op.by_value) for operand in operands]
    known = all(array_type is None or array_type.known for array_type in types)
    results = infer_results(op, specs, attrs, known)

    @functools.cache
    def kernel_on(device: Device) -> Kernel | None:
        driver = runtime.home_of[device].driver
        if op.custom is None:
            return driver.kernel(op, specs, results, attrs)
        custom = op.custom.get(device.device_type)
        if custom is None or (custom.is_async and driver.owns_memory):
            return None
        return driver.custom_kernel(custom)

    inputs = {
        position: _input(runtime, array_type, position in op.anchors)
        for position, array_type in enumerate(types)
        if array_type
    }
    device, pinned = runtime.host.device, False
    if not op.host_only:
        device, pinned = choose_device(
            op.name,
            runtime.devices,
            lambda device: kernel_on(device) is not None,
            list(inputs.values()),
            scope.request,
            runtime.settings.soft_placement,
        )
    home = runtime.home_of[device]
    kernel = kernel_on(device)
    assert kernel is not None
    custom = op.custom[device.device_type] if op.custom else None
    pool = runtime.async_pool if custom and custom.is_async else home.pool
    plan = Plan(op, attrs, home, pool, kernel, _result_types(op, home, custom, results, pinned, specs))
    plan.has_guests = any(array_type and array_type.runtime is not runtime for array_type in types)
    _plan_copies(plan, inputs, specs, custom, scope)
    if home.driver.batch_limit > 1 and not op.tolerant:
        plan.claim = claim_batch
    if known:
        _plan_execution(plan, specs, results)
        if op.check is not None and None in types:
            plan.check = functools.partial(_check, op, specs, attrs)
    return plan


def spec_of(operand: Any, by_value: bool = False) -> Any:
    if type(operand) is not Value:
        return literal_spec(operand, by_value)
    array_type = operand.type
    return Spec(array_type.shape, array_type.dtype, None, array_type.scalar)  # type: ignore[arg-type]


def infer_results(op: OpDef, specs: Sequence[Any], attrs: Attrs, known: bool) -> list[Result]:
    infer = op.infer if known else op.infer_partly
    if infer is None:
        return [(None, None)] * op.output_count(attrs)
    inferred = infer(*specs, **attrs)
    results: list[Result] = [inferred] if op.outputs is None else list(inferred)
    if any(dtype is not None and holds_objects(dtype) for _, dtype in results):
        raise TypeError(f"{op.name} would give Python objects, and asyncexec does not support the object dtype")
    return results


def _check(op: OpDef, specs: Sequence[Any], attrs: Attrs, operands: list[Any]) -> None:
    assert op.check is not None
    op.check(*[specs[position] if type(item) is Value else item for position, item in enumerate(operands)], **attrs)


def _input(runtime: Runtime, array_type: ArrayType, is_anchor: bool) -> Input:
    home, memory = (
        (array_type.home, array_type.memory) if array_type.runtime is runtime else (runtime.host, runtime.host)
    )
    return Input(home.device, memory.device, array_type.pinned, array_type.nbytes, array_type.dtype, is_anchor)


def memory_for(home: DeviceState, dtype: DType | None, named: bool = False) -> DeviceState:
    return home.runtime.host if memory_type(dtype, named=named) is MemoryType.HOST else home


def _result_types(
    op: OpDef,
    home: DeviceState,
    custom: CustomKernel | None,
    results: Sequence[Result],
    pinned: bool,
    specs: Sequence[Any],
) -> tuple[ArrayType, ...]:
    may_be_scalar = op.drops_axes or all(spec is None or spec.scalar or spec.shape == () for spec in specs)

    def array_type(position: int, result: Result) -> ArrayType:
        shape, dtype = result
        memory = memory_for(home, dtype, custom is not None and position in custom.host_outputs)
        scalar = op.scalar_result and (may_be_scalar if shape is None else not shape)
        return home.array_type(
            shape, dtype, memory=memory, pinned=pinned, scalar=scalar, resource=position in op.resources
        )

    return tuple(array_type(position, result) for position, result in enumerate(results))


def _plan_copies(
    plan: Plan, inputs: dict[int, Input], specs: Sequence[Any], custom: CustomKernel | None, scope: Scope
) -> None:
    home, op = plan.home, plan.op
    policy = home.runtime.settings.policy if scope.policy is None else scope.policy
    for position, item in inputs.items():
        spec = specs[position]
        target = memory_for(home, spec.dtype, custom is not None and position in custom.host_inputs)
        if item.memory == target.device:
            continue
        plan.copies += ((position, target),)
        # An anchor is away from its own device only if a kernel left it in host memory. That is no user's mistake.
        if not item.is_anchor:
            warning = judge_copy(policy, op.name, home.device, position, spec[:2], item.memory, target.device)
            plan.warnings += () if warning is None else (warning,)


def _plan_execution(plan: Plan, specs: Sequence[Any], results: Sequence[Result]) -> None:
    op, home = plan.op, plan.home
    if op.custom is not None:
        return
    if callable(op.cost):
        cost = op.cost(*specs, **plan.attrs)
    else:
        shapes = [spec.shape for spec in specs if spec is not None] + [shape for shape, _ in results if shape]
        cost = op.cost * max(map(math.prod, shapes), default=1)
    if home is home.runtime.host and not plan.copies and home.runtime.settings.execution != "queued":
        plan.may_inline = cost <= (_MEDIUM_BLAS if op.uses_blas else CHEAP if op.mutates else _MEDIUM)
        plan.inlines_when_idle = cost > CHEAP
        if plan.may_inline and op.outputs is None and not op.is_view:
            plan.inline_type = plan.types[0]
    if home.driver.owns_memory:
        return
    plan.is_heavy_blas = op.uses_blas and cost >= HEAVY_COST
    if op.fusion is not None and home.runtime.settings.fuse:
        plan.blockwise = op.fusion(specs, results[0], plan.attrs)
    if plan.blockwise is not None:
        plan.domain = specs[0].shape if plan.blockwise.reduces_rows else results[0][0] or ()
        plan.claim = claim_fused if math.prod(plan.domain) >= MIN_ELEMENTS else None
    plan.is_long = cost > SHORT_COST or plan.claim is not None
    plan.is_short = not plan.is_long
