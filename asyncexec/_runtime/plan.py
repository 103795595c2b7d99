"""What is decided about a call before it runs."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from .._backends.interface import Driver, Kernel
from .._core.node import Node, Value
from .._vocabulary.array_spec import DType, Shape
from .._vocabulary.device_spec import Device
from .._vocabulary.op_def import Attrs, Blockwise, OpDef
from .gate import GATE

if TYPE_CHECKING:
    from .engine import Engine
    from .kernel_call import Outcome
    from .lane import Lane


class Place:
    """A device within one engine."""

    def __init__(self, engine: Engine, device: Device, driver: Driver, lane: Lane, copy_lane: Lane | None) -> None:
        self.engine = engine
        self.device = device
        self.driver = driver
        self.lane = lane
        self.copy_lane = copy_lane
        self._kinds: weakref.WeakValueDictionary[Any, Kind] = weakref.WeakValueDictionary()
        # The values that keep a copy here, by id.
        self.copied_values: weakref.WeakValueDictionary[int, Value] = weakref.WeakValueDictionary()

    def kind(
        self,
        shape: Shape | None,
        dtype: DType | None,
        *,
        memory: Place | None = None,
        pinned: bool = False,
        scalar: bool = False,
        resource: bool = False,
    ) -> Kind:
        memory = memory or self
        key = (shape, dtype, memory, pinned, scalar, resource)
        kind = self._kinds.get(key)
        if kind is None:
            with GATE:  # or two threads would each intern their own
                kind = self._kinds.setdefault(key, Kind(shape, dtype, self, memory, pinned, scalar, resource))
        return kind


class Kind:
    """All that planning may know of a value. Kinds are interned, so plan keys hash them by identity."""

    __slots__ = (
        "__weakref__",
        "dtype",
        "engine",
        "in_host_memory",
        "known",
        "memory",
        "nbytes",
        "pinned",
        "place",
        "portable",
        "scalar",
        "shape",
    )

    def __init__(
        self,
        shape: Shape | None,
        dtype: DType | None,
        place: Place,
        memory: Place,
        pinned: bool,
        scalar: bool,
        resource: bool,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.place = place
        self.memory = memory
        self.pinned = pinned
        self.scalar = scalar
        self.engine = place.engine
        self.known = shape is not None and dtype is not None
        self.nbytes = 0 if shape is None or dtype is None else math.prod(shape) * dtype.itemsize
        # Once finished, such a value works on any executor. A variable's value (a resource) never does.
        self.portable = place is memory is self.engine.host and not resource
        self.in_host_memory = not memory.driver.owns_memory


class Run(Protocol):
    """Nodes that a worker has taken together."""

    nodes: list[Node]

    def lead(self, lane: Lane) -> list[Outcome]: ...


@dataclass(slots=True, eq=False)
class Plan:
    op: OpDef
    attrs: Attrs
    place: Place
    lane: Lane
    kernel: Kernel
    kinds: tuple[Kind, ...]
    # The result's kind, if the plan ``may_inline`` and has one bare result.
    inline_kind: Kind | None = None
    # It may run on the caller: a cheap built-in host op that needs no copy.
    may_inline: bool = False
    # It may do so only if the executor is idle and the caller has no event loop to keep free.
    inlines_when_idle: bool = False
    # Some operand comes from another executor, so whether it is finished decides where the call runs.
    has_guests: bool = False
    # Operands that need a copy, and where to.
    copies: tuple[tuple[int, Place], ...] = ()
    warnings: tuple[str, ...] = ()
    # check(operands) raises what the values of literals decide.
    check: Callable[[list[Any]], None] | None = None
    blockwise: Blockwise | None = None
    # The shape that ``blockwise`` is cut along: the result's, or the operand's for a reduction.
    domain: Shape = ()
    # claim(scheduler, node) takes the nodes that can run together with this one. It gives None if it runs alone.
    claim: Callable[..., Run | None] | None = None
    # A large call of BLAS, which takes turns with the others.
    is_heavy_blas: bool = False
    # A built-in kernel that is known to be short, or known not to be. Of a user's kernel neither is known.
    is_short: bool = False
    is_long: bool = False
    # For a copy: where from.
    source: Place | None = None
