"""How a view is reached from the arrays that own its memory. Kernels get these as literals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._base.ndarrays import rebase
from .._base.op_def import Attrs, OpDef
from .._runtime.plan import ArrayType
from .._scheduler.node import Value


class StridedAccessor:
    """The shape, strides and offset of a NumPy view, to lay over any version of its storage."""

    __slots__ = ("root", "type", "view")

    def __init__(self, view: Any, root: Any, array_type: ArrayType) -> None:
        self.view = view
        self.root = root
        self.type = array_type

    def follow(self, operands: Sequence[Any]) -> Any:
        return rebase(self.view, self.root, operands[0])


class Slot(NamedTuple):
    """Stands for an array operand of a step, such as a computed index: its position among the kernel's operands."""

    position: int


class ViewStep(NamedTuple):
    op: OpDef
    extras: tuple[Any, ...]  # the operands after the first
    attrs: Attrs
    # Set if it was not known at the call whether NumPy gives a view or a copy: aliases(array, *extras, **attrs).
    aliases: Callable[..., bool] | None = None

    def is_pure(self) -> bool:
        return self.op.is_view and self.aliases is None and Value not in map(type, self.extras)


class StepAccessor:
    """Steps to take where no layout is known. The first operands are the base, then each undecided step's own array."""

    __slots__ = ("steps",)

    def __init__(self, steps: Sequence[ViewStep]) -> None:
        self.steps = steps

    def follow(self, operands: Sequence[Any]) -> Any:
        array = operands[0]
        root = 0
        for op, extras, attrs, aliases in self.steps:
            given = [operands[extra.position] if type(extra) is Slot else extra for extra in extras]
            if aliases is not None:
                root += 1
                if not aliases(array, *given, **attrs):
                    array = operands[root]
                    continue
            array = op.kernel(array, *given, **attrs)
        return array


class WholeAccessor:
    """The accessor that takes no step."""

    __slots__ = ()

    def follow(self, operands: Sequence[Any]) -> Any:
        return operands[0]


WHOLE = WholeAccessor()
ACCESSOR_TYPES = (StepAccessor, StridedAccessor, WholeAccessor)


def write_through(action: Callable[..., Any], roots: int, arguments: int, /, *given: Any, **attrs: Any) -> Any:
    """The kernel of every write. It is in no compiled module, so that it can be pickled for another process."""
    own = [item.follow(given) if type(item) in ACCESSOR_TYPES else item for item in given[roots:][:arguments]]
    action(given[-1].follow(given), *own, **attrs)
    return given[:roots]
