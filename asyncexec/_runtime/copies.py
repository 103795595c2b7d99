"""Copy nodes, and the copies that values keep so that each is made once."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._base.call_site import Site
from .._base.op_def import NO_ATTRS, OpDef
from .._devices.interface import Driver, Kernel
from .._placement.scope import Scope
from .._scheduler.node import Value
from .call_lock import CALL_LOCK
from .enqueue import enqueue
from .plan import ArrayType, DeviceState, Plan


def _same(data: Any) -> Any:
    return data


SEND = OpDef("_Send", _same, infer=_same)


def copy_of(value: Value, target: DeviceState, scope: Scope, site: Site | None = None) -> Value:
    """The value in ``target``'s memory."""
    with CALL_LOCK:
        copy = value.copies and value.copies.get(target)
        if copy and copy.failure is None:
            return copy
        [copy] = enqueue(_copy_plan(value.type, target), [value], scope, limited=False, site=site)
        if value.copies is None:
            value.copies = {}
        value.copies[target] = copy
        if target.driver.owns_memory:
            target.copied_values[id(value)] = value
        return copy


def _copy_plan(array_type: ArrayType, target: DeviceState) -> Plan:
    runtime = target.runtime
    key = (SEND, array_type, target)
    plan: Plan | None = runtime.plans.get(key)
    if plan is None:
        source = array_type.memory if array_type.runtime is runtime else runtime.host
        result = target.array_type(array_type.shape, array_type.dtype, pinned=True, scalar=array_type.scalar)
        pool = target.copy_pool or source.copy_pool or target.pool
        plan = Plan(SEND, NO_ATTRS, target, pool, transfer(source.driver, target.driver), (result,), source=source)
        runtime.remember(key, plan)
    return plan


def transfer(source: Driver, target: Driver) -> Kernel:
    if not target.owns_memory:
        return source.download if source.owns_memory else _same
    if source.owns_memory:
        return functools.partial(target.receive, source=source)
    return lambda data: target.upload(np.asarray(data))
