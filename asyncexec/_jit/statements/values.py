"""What stands for Python's values while statements are traced. A tuple that they make is a tuple of these."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._base.array_spec import DType, Shape

# An array's axes of more than one element, from the outermost in memory, counted from the end.
Order = tuple[int, ...]


class Untraceable(Exception):
    """The piece is left to Python. If it is ``lasting``, that holds for all arguments that pass the guards so far."""

    def __init__(self, reason: str, lasting: bool = True) -> None:
        super().__init__(reason)
        self.lasting = lasting


class Place(NamedTuple):
    """Where an op's warnings come from, and when."""

    turn: int
    filename: str
    line: int
    function: int  # a register


@dataclass(eq=False, slots=True)
class Known:
    """A value in a register. ``value`` is what it is this time."""

    register: int
    value: Any
    is_constant: bool = False
    is_blank: bool = False  # an array that the plan computes, so that only its form is known


@dataclass(eq=False, slots=True)
class Op:
    """The result of an op in a group. ``stored`` is set once it is written out."""

    group: Any
    position: int
    shape: Shape
    dtype: DType
    stored: Known | None = None


@dataclass(eq=False, slots=True)
class Lazy:
    """An array that the statements make. Until it is ``exposed``, an update in place only gives it another op.

    With a ``mask`` it stands for the selected elements, and the op computes something harmless for the others.
    """

    op: Op
    order: Order
    mask: Any = None
    exposed: Known | None = None


class Method(NamedTuple):
    """A method of an array, not yet called."""

    array: Known | Lazy
    name: str


class Elided:
    def __repr__(self) -> str:
        return "<an array that nothing reads any more, and that ae.jit has not stored>"


ELIDED = Elided()
