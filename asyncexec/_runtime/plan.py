"""What is decided about a call before it runs."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from .._base.array_spec import DType, Shape
from .._base.device_spec import Device
from .._base.op_def import Attrs, Blockwise, OpDef
from .._devices.interface import Driver, Kernel
from .._scheduler.node import Node, Value
from .call_lock import CALL_LOCK

if TYPE_CHECKING:
    from .kernel_call import Outcome
    from .pool import WorkerPool
    from .runtime import Runtime


class DeviceState:
    """A device within one runtime."""

    def __init__(
        self, runtime: Runtime, device: Device, driver: Driver, pool: WorkerPool, copy_pool: WorkerPool | None
    ) -> None:
        self.runtime = runtime
        self.device = device
        self.driver = driver
        self.pool = pool
        self.copy_pool = copy_pool
        self._types: weakref.WeakValueDictionary[Any, ArrayType] = weakref.WeakValueDictionary()
        # The values that keep a copy here, by id.
        self.copied_values: weakref.WeakValueDictionary[int, Value] = weakref.WeakValueDictionary()

    def array_type(
        self,
        shape: Shape | None,
        dtype: DType | None,
        *,
        memory: DeviceState | None = None,
        pinned: bool = False,
        scalar: bool = False,
        resource: bool = False,
    ) -> ArrayType:
        memory = memory or self
        key = (shape, dtype, memory, pinned, scalar, resource)
        array_type = self._types.get(key)
        if array_type is None:
            with CALL_LOCK:  # or two threads would each intern their own
                array_type = self._types.setdefault(
                    key, ArrayType(shape, dtype, self, memory, pinned, scalar, resource)
                )
        return array_type


class ArrayType:
    """All that planning may know of a value. Kinds are interned, so plan keys hash them by identity."""

    __slots__ = (
        "__weakref__",
        "dtype",
        "home",
        "in_host_memory",
        "known",
        "memory",
        "nbytes",
        "pinned",
        "portable",
        "runtime",
        "scalar",
        "shape",
    )

    def __init__(
        self,
        shape: Shape | None,
        dtype: DType | None,
        home: DeviceState,
        memory: DeviceState,
        pinned: bool,
        scalar: bool,
        resource: bool,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.home = home
        self.memory = memory
        self.pinned = pinned
        self.scalar = scalar
        self.runtime = home.runtime
        self.known = shape is not None and dtype is not None
        self.nbytes = 0 if shape is None or dtype is None else math.prod(shape) * dtype.itemsize
        # Once finished, such a value works on any executor. A variable's value (a resource) never does.
        self.portable = home is memory is self.runtime.host and not resource
        self.in_host_memory = not memory.driver.owns_memory


class Run(Protocol):
    """Nodes that a worker has taken together."""

    nodes: list[Node]

    def lead(self, pool: WorkerPool) -> list[Outcome]: ...


@dataclass(slots=True, eq=False)
class Plan:
    op: OpDef
    attrs: Attrs
    home: DeviceState
    pool: WorkerPool
    kernel: Kernel
    types: tuple[ArrayType, ...]
    # The result's kind, if the plan ``may_inline`` and has one bare result.
    inline_type: ArrayType | None = None
    # It may run on the caller: a cheap built-in host op that needs no copy.
    may_inline: bool = False
    # It may do so only if the executor is idle and the caller has no event loop to keep free.
    inlines_when_idle: bool = False
    # Some operand comes from another executor, so whether it is finished decides where the call runs.
    has_guests: bool = False
    # Operands that need a copy, and where to.
    copies: tuple[tuple[int, DeviceState], ...] = ()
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
    source: DeviceState | None = None
