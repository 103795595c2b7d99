"""Which nodes can share a fused run without changing a bit of any result."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.array_spec import Shape
from ..._scheduler.node import Cell, Node
from ..plan import Plan

# Below this many elements a whole array fits in cache, and blocks gain nothing.
MIN_ELEMENTS = 2**17
# Longer rows would make blocks too large to stay in cache.
_MAX_ROW = 2**16


def has_short_rows(domain: Shape) -> bool:
    return len(domain) > 1 and 1 < domain[-1] <= _MAX_ROW


def fits(node: Node, domain: Shape) -> bool:
    """Whether ``node`` can run on blocks of ``domain``."""
    plan: Plan = node.plan
    if plan.blockwise is None:
        return False
    on_rows = plan.blockwise.reduces_rows
    if plan.domain != domain and (on_rows or plan.domain != (*domain[:-1], 1)):
        return False
    if (on_rows or plan.domain != domain) and not has_short_rows(domain):
        return False
    for cell in node.arguments:
        if type(cell) is not Cell:
            continue
        if cell.node is not None:
            # A reduction that dropped its axis would broadcast along the wrong one.
            if any(
                array_type.shape is None or len(array_type.shape) != len(domain) for array_type in cell.node.plan.types
            ):
                return False
        elif not (cell.data.flags.c_contiguous or (not on_rows and _is_row_major(cell.data))):
            return False
    # An error must stop at its own node, and a callback must hear of it once: blocks can promise neither.
    return set(node.context.run(np.geterr).values()) <= {"ignore", "warn"}


def _is_row_major(array: Any) -> bool:
    """NumPy lays a result out like its operands. Only with these is that C order, as it is for a fused result."""
    strides = [stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]
    return all(outer > inner for outer, inner in zip(strides, [*strides[1:], 0], strict=True))
