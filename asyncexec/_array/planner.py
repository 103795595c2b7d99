"""Deciding everything about a call that its operands' types, its attributes and the scope determine."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from .._base.array_spec import DType, Result, holds_objects
from .._base.device_spec import Device
from .._base.errors import ObjectDtypeError
from .._base.op_def import Attrs, CustomKernel, OpDef
from .._base.thresholds import ELEMENT_BYTES, HEAVY_BLAS, MIN_FUSED_ELEMENTS, MOST_INLINE, SHORT_COST
from .._devices.interface import Kernel
from .._placement.memory_types import MemoryType, memory_type
from .._placement.policy import judge_copy
from .._placement.rules import Input, choose_device
from .._placement.scope import Scope
from .._runtime.batches import claim_batch
from .._runtime.fusable import NOTHING, WHOLE_ARRAY, WINDOW, Fusable
from .._runtime.fused_run import claim_fused
from .._runtime.plan import ArrayType, DeviceState, Plan
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .accessors import WHOLE, StridedAccessor
from .data_errors import listed_errors, operand_errors
from .dispatch import ALONE, BLAS, BLAS_IN_TURN, FUSABLE
from .keys import literal_spec, snapshot_attribute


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
    if op.custom is None and not (op.mutates or op.resources or op.restates):
        is_elementwise = op.ufunc.signature is None if op.ufunc else op.fusion is not None and not op.drops_axes
        plan.raises = listed_errors(op, specs, attrs) + operand_errors(specs, results[0][1], is_elementwise)
        if not (plan.raises or op.cost):  # it does no arithmetic either
            plan.raises = None
    _plan_copies(plan, inputs, specs, custom, scope)
    if home.driver.batch_limit > 1 and not op.tolerant:
        plan.claim = claim_batch
    if known:
        _plan_execution(plan, operands, specs, results)
        if op.check is not None and None in types:
            plan.check = functools.partial(_check, op, specs, attrs)
    else:
        _plan_by_size(plan, specs)
    return plan


def spec_of(operand: Any, by_value: bool = False) -> Any:
    if type(operand) is not Value:
        return literal_spec(operand, by_value)
    return operand.type.spec


def infer_results(op: OpDef, specs: Sequence[Any], attrs: Attrs, known: bool) -> list[Result]:
    infer = op.infer if known else op.infer_partly
    if infer is None:
        return [(None, None)] * op.output_count(attrs)
    inferred = infer(*specs, **attrs)
    results: list[Result] = [inferred] if op.outputs is None else list(inferred)
    if any(dtype is not None and holds_objects(dtype) for _, dtype in results):
        raise ObjectDtypeError(f"{op.name} would give Python objects, and asyncexec does not support the object dtype")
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
        if scalar and shape == () and dtype is not None and not dtype.isnative and dtype.names is None:
            dtype = dtype.newbyteorder("=")  # as every NumPy scalar has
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


def _may_run_on_caller(plan: Plan) -> bool:
    runtime = plan.home.runtime
    is_here = plan.home is runtime.host and not plan.copies
    return is_here and plan.op.custom is None and runtime.settings.execution != "queued"


def _plan_by_size(plan: Plan, specs: Sequence[Any]) -> None:
    """Of operands whose shapes the data decide, an elementwise op or a reduction costs what their sizes will say."""
    op = plan.op
    if op.mutates and callable(op.cost) and op.picks_in_place and op.resources == ():  # it knows what it writes to
        plan.cost = op.cost(*specs, **plan.attrs)
        plan.may_inline = plan.cost <= MOST_INLINE and _may_run_on_caller(plan)
    is_simple = op.ufunc.signature is None if op.ufunc else op.drops_axes and len(specs) == 1
    are_numbers = all(spec is not None and spec.dtype is not None and spec.dtype.kind in "biufc" for spec in specs)
    if is_simple and are_numbers and len(specs) <= 2 and not callable(op.cost) and _may_run_on_caller(plan):
        plan.unit_cost = op.cost
        plan.may_inline = op.cost > 0


def _plan_execution(plan: Plan, operands: Sequence[Any], specs: Sequence[Any], results: Sequence[Result]) -> None:
    op, home = plan.op, plan.home
    if op.custom is not None:
        return
    described = [spec[:2] for spec in specs if spec is not None] + list(results)
    largest = max([math.prod(shape) for shape, _ in described if shape], default=1)
    widest = max([dtype.itemsize for _, dtype in described if dtype is not None], default=0)
    cost = op.cost(*specs, **plan.attrs) if callable(op.cost) else op.cost * largest
    plan.cost = cost = cost * max(1, widest / ELEMENT_BYTES)
    if callable(op.cost) and cost < largest and not op.picks_in_place:
        plan.strided_cost = largest
    plan.may_inline = cost <= MOST_INLINE and _may_run_on_caller(plan)
    if home.driver.owns_memory:
        return
    plan.is_heavy_blas = op.uses_blas and cost >= HEAVY_BLAS
    if op.ufunc is not None and not (plan.attrs or op.by_value or op.outputs) and len(specs) <= 2 and results[0][0]:
        plan.ufunc = op.ufunc
    if op.fusion is not None and home.runtime.settings.fuse and largest > 1:
        plan.fusable = _fusable(plan, operands, specs, results[0])
    if plan.fusable is not None and plan.fusable.elements >= MIN_FUSED_ELEMENTS:
        plan.claim = claim_fused
    plan.kind = (
        BLAS_IN_TURN if plan.is_heavy_blas else BLAS if op.uses_blas else ALONE if plan.claim is None else FUSABLE
    )
    # A run holds many ops of its size.
    plan.is_long = max(cost, plan.strided_cost) > SHORT_COST or (plan.claim is not None and largest > SHORT_COST / 4)
    plan.is_short = not plan.is_long


def _fusable(plan: Plan, operands: Sequence[Any], specs: Sequence[Any], result: Result) -> Fusable | None:
    op, writes = plan.op, NOTHING
    if op.mutates:
        writes = WINDOW if StridedAccessor in map(type, operands) else WHOLE_ARRAY
        specs = [
            specs[0] if item is WHOLE else item.type.spec if type(item) is StridedAccessor else spec
            for item, spec in zip(operands, specs, strict=True)
        ]
    assert op.fusion is not None
    blockwise = None if None in specs else op.fusion(specs, result, plan.attrs)
    shape, dtype = specs[-1][:2] if blockwise and writes else result
    if blockwise is None or shape is None or dtype is None:
        return None
    fusable = Fusable(blockwise, specs, shape, dtype, writes)
    return None if fusable.form is None else fusable
