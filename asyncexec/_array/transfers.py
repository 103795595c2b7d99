"""Bringing arrays in from the caller, and explicit copies between devices."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from .._base.device_spec import DeviceSpec
from .._base.op_def import NO_ATTRS, OpDef
from .._placement.rules import find_requested
from .._placement.scope import current_scope
from .._runtime.copies import copy_of
from .._runtime.enqueue import enqueue, make_room
from .._runtime.plan import Plan
from .._runtime.runtime import Runtime
from .._scheduler.node import Value, next_node_id
from .apply import after_call, runtime_for
from .inline import run_inline
from .planner import memory_for

IDENTITY = OpDef("identity", lambda data: data, lambda spec: spec[:2])


def host_value(array: NDArray[Any], runtime: Runtime) -> Value:
    """A finished value for an array that nobody will change."""
    runtime.unheard_bytes += array.nbytes
    return Value(next_node_id(), runtime.host.type_of(array), array)


def move(value: Value, request: DeviceSpec, name: str, otherwise_to_host: bool = False) -> Value:
    """An explicit copy, pinned to the requested device. If soft placement ignores the request, the value stays."""
    scope = current_scope()
    if scope.tracer is not None:
        return scope.tracer.record_move(value, request, name, otherwise_to_host, scope)  # type: ignore[no-any-return]
    runtime = runtime_for(IDENTITY, [value], scope)
    if runtime.closed and not scope.in_kernel():
        raise runtime.closed_error()
    array_type = value.type

    def holds(device: Any) -> bool:
        home = runtime.home_of[device]
        return memory_for(home, array_type.dtype).driver.can_hold(array_type.dtype)

    device = find_requested(name, [array_type.dtype], runtime.devices, holds, request, runtime.settings.soft_placement)
    if device is None and not otherwise_to_host:
        return value
    home = runtime.host if device is None else runtime.home_of[device]
    memory = memory_for(home, array_type.dtype)
    make_room(runtime, scope)
    moves = memory is not (array_type.memory if array_type.runtime is runtime else runtime.host)
    if moves:
        value = copy_of(value, memory, scope)
    if not moves or memory is not home:
        result = home.array_type(
            array_type.shape, array_type.dtype, memory=memory, pinned=True, scalar=array_type.scalar
        )
        plan = Plan(IDENTITY, NO_ATTRS, home, home.pool, IDENTITY.kernel, (result,))
        if home is runtime.host and value.data is not None and runtime.runs_inline:
            [value] = run_inline(plan, [value])  # type: ignore[misc]
        else:
            [value] = enqueue(plan, [value], scope, limited=False)
    after_call([value])
    return value
