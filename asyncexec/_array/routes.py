"""How a view is reached from the arrays that own its memory. Kernels get a route as a literal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._base.op_def import Attrs, OpDef


class Slot(NamedTuple):
    """Stands for an array operand of a step, such as a computed index: its position among the kernel's operands."""

    position: int


class ViewStep(NamedTuple):
    op: OpDef
    extras: tuple[Any, ...]  # the operands after the first
    attrs: Attrs
    # Set if it was not known at the call whether NumPy gives a view or a copy: aliases(array, *extras, **attrs).
    aliases: Callable[..., bool] | None = None


class Route:
    """The kernel's first operands are the roots: the base, then the own array of each undecided step."""

    __slots__ = ("steps",)

    def __init__(self, steps: Sequence[ViewStep]) -> None:
        self.steps = steps

    def follow(self, operands: Sequence[Any]) -> Any:
        array = operands[0]
        root = 0
        for op, extras, attrs, aliases in self.steps:
            given = extras and [operands[extra.position] if type(extra) is Slot else extra for extra in extras]
            if aliases is not None:
                root += 1
                if not aliases(array, *given, **attrs):
                    array = operands[root]
                    continue
            array = op.kernel(array, *given, **attrs)
        return array
