"""Bringing arrays in from the caller, and explicit copies between devices."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from .._core.node import Value, next_node_id
from .._placement.rules import find_requested
from .._placement.scope import current_scope
from .._runtime.copies import copy_of
from .._runtime.engine import Engine
from .._runtime.enqueue import enqueue, make_room
from .._runtime.plan import Plan
from .._vocabulary.device_spec import DeviceSpec
from .._vocabulary.op_def import NO_ATTRS, OpDef
from .apply import engine_for, wait_if_blocking
from .inline import run_inline
from .planner import memory_for

IDENTITY = OpDef("identity", lambda data: data, lambda spec: spec[:2])


def host_value(array: NDArray[Any], engine: Engine) -> Value:
    """A finished value for an array that nobody will change."""
    engine.unheard_bytes += array.nbytes
    return Value(next_node_id(), engine.host.kind(array.shape, array.dtype), array)


def move(value: Value, request: DeviceSpec, name: str, otherwise_to_host: bool = False) -> Value:
    """An explicit copy, pinned to the requested device. If soft placement ignores the request, the value stays."""
    scope = current_scope()
    if scope.tracer is not None:
        return scope.tracer.record_move(value, request, name, otherwise_to_host, scope)  # type: ignore[no-any-return]
    engine = engine_for(IDENTITY, [value], scope)
    if engine.closed and not scope.in_kernel():
        raise engine.closed_error()
    kind = value.kind

    def holds(device: Any) -> bool:
        place = engine.place_of[device]
        return memory_for(place, kind.dtype).driver.can_hold(kind.dtype)

    device = find_requested(name, [kind.dtype], engine.devices, holds, request, engine.settings.soft_placement)
    if device is None and not otherwise_to_host:
        return value
    place = engine.host if device is None else engine.place_of[device]
    memory = memory_for(place, kind.dtype)
    make_room(engine, scope)
    moves = memory is not (kind.memory if kind.engine is engine else engine.host)
    if moves:
        value = copy_of(value, memory, scope)
    if not moves or memory is not place:
        result = place.kind(kind.shape, kind.dtype, memory=memory, pinned=True, scalar=kind.scalar)
        plan = Plan(IDENTITY, NO_ATTRS, place, place.lane, IDENTITY.kernel, (result,))
        if place is engine.host and value.data is not None and engine.runs_inline:
            [value] = run_inline(plan, [value])  # type: ignore[misc]
        else:
            [value] = enqueue(plan, [value], scope, limited=False)
    wait_if_blocking([value])
    return value
