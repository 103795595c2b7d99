"""Which nodes can share a fused run without changing a bit of any result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._base.array_spec import DType, Shape
from .._base.numpy_warnings import errstate_in
from .._base.op_def import Blockwise
from .._fusion.builder import form_of, ignored_in
from .._fusion.program import MAX_ROW
from .._scheduler.node import Cell, Node, ViewArgument

# What a node writes to.
NOTHING, WHOLE_ARRAY, WINDOW = range(3)


class Fusable:
    """A planned call as one instruction of a program."""

    __slots__ = ("domain", "dtype", "elements", "form", "operands", "reduces", "shape", "writes")

    def __init__(self, blockwise: Blockwise, specs: Sequence[Any], shape: Shape, dtype: DType, writes: int) -> None:
        self.writes = writes
        # A write's own arguments come after its storage's value, and before its target.
        own = range(1, len(specs) - 1) if writes else range(len(specs))
        self.operands = tuple(own)
        self.reduces = blockwise.reduces_rows
        self.shape = shape  # of what it gives, or writes to
        self.dtype = dtype
        self.domain: Shape = specs[0].shape if self.reduces else shape
        self.elements = math.prod(self.domain)
        types = [specs[position].weak or specs[position].dtype for position in own]
        self.form = form_of(blockwise.function, types, blockwise.dtype, blockwise.options, dtype)  # None if it cannot


def ignored_by(node: Node) -> int:
    return ignored_in(errstate_in(node.context))


def writes_in_place(node: Node) -> bool:
    """Whether it needs its storage's own buffer. Any other write is just an op whose result becomes that buffer."""
    fusable = node.plan.fusable
    if fusable.writes != WHOLE_ARRAY:
        return bool(fusable.writes == WINDOW)
    target = node.arguments[0]
    return target.node is None and (target.consumer_count > 1 or not target.data.flags.c_contiguous)


def fits(node: Node, domain: Shape) -> bool:
    """Whether ``node`` can run on blocks of ``domain``, together with the nodes that it waits for."""
    fusable = node.plan.fusable
    if fusable is None or node.runs_alone or node.environment.has_users_allocator:
        return False
    if fusable.reduces or fusable.domain != domain:
        if len(domain) < 2 or not 1 < domain[-1] <= MAX_ROW:
            return False
        if fusable.domain != domain and (fusable.reduces or fusable.writes == WINDOW):
            return False
        if fusable.domain != domain and fusable.domain != (*domain[:-1], 1):
            return False
    for argument in node.arguments:
        if type(argument) is ViewArgument:
            viewed = argument
            if viewed.cell.node is not None:
                return False  # it needs other elements than those of the block
        elif type(argument) is Cell:
            cell = argument
            if cell.node is not None:
                source = cell.node.plan.fusable
                # A reduction that dropped its axis would broadcast along the wrong one.
                if source is None or source.writes == WINDOW or len(source.shape) != len(domain):
                    return False
    return ignored_by(node) >= 0
