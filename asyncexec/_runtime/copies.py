"""Copy nodes, and the copies that values keep so that each is made once."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._backends.interface import Driver, Kernel
from .._core.node import Value
from .._placement.scope import Scope
from .._vocabulary.call_site import Site
from .._vocabulary.op_def import NO_ATTRS, OpDef
from .enqueue import enqueue
from .gate import GATE
from .plan import Kind, Place, Plan


def _same(data: Any) -> Any:
    return data


SEND = OpDef("_Send", _same, infer=_same)


def copy_of(value: Value, target: Place, scope: Scope, site: Site | None = None) -> Value:
    """The value in ``target``'s memory. Hold the gate until its consumer is enqueued, or a group could cancel it."""
    with GATE:
        copy = value.copies and value.copies.get(target)
        if copy and _is_usable(copy):
            return copy
        [copy] = enqueue(_copy_plan(value.kind, target), [value], scope, limited=False, site=site)
        if value.copies is None:
            value.copies = {}
        value.copies[target] = copy
        if target.driver.owns_memory:
            target.copied_values[id(value)] = value
        return copy


def _is_usable(copy: Value) -> bool:
    node = cell.node if (cell := copy.pending_cell()) else None
    if node is not None and node.group is not None and any(group.cancelled for group in node.group.lineage()):
        return False  # the scheduler is about to hear of that
    return copy.failure is None


def _copy_plan(kind: Kind, target: Place) -> Plan:
    engine = target.engine
    key = (SEND, kind, target)
    plan = engine.plans.get(key)
    if plan is None:
        source = kind.memory if kind.engine is engine else engine.host
        result = target.kind(kind.shape, kind.dtype, pinned=True, scalar=kind.scalar)
        lane = target.copy_lane or source.copy_lane or target.lane
        plan = Plan(SEND, NO_ATTRS, target, lane, transfer(source.driver, target.driver), (result,), source=source)
        engine.remember(key, plan)
    return plan


def transfer(source: Driver, target: Driver) -> Kernel:
    if not target.owns_memory:
        return source.download if source.owns_memory else _same
    if source.owns_memory:
        return functools.partial(target.receive, source=source)
    return lambda data: target.upload(np.asarray(data))
