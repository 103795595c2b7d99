"""What is decided about a call before it runs."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

from .._base.array_spec import DType, Shape, Spec
from .._base.device_spec import Device
from .._base.op_def import Attrs, Errors, OpDef
from .._devices.interface import Driver, Kernel
from .._placement.rules import is_local
from .._scheduler.node import Value
from .call_lock import CALL_LOCK
from .fusable import Fusable

_RECENT_TYPES = 256


class DeviceState:
    """A device within one runtime. The runtime and the pools are built on this module, and so have no types here."""

    def __init__(self, runtime: Any, device: Device, driver: Driver, pool: Any, copy_pool: Any) -> None:
        self.runtime = runtime
        self.device = device
        self.driver = driver
        self.pool = pool
        self.copy_pool = copy_pool
        self._types: weakref.WeakValueDictionary[Any, ArrayType] = weakref.WeakValueDictionary()
        self._recent_types: dict[Any, ArrayType] = {}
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

    def type_of(self, array: Any) -> ArrayType:
        """For an ndarray here."""
        return self.plain_type(array.shape, array.dtype)

    def plain_type(self, shape: Shape, dtype: DType) -> ArrayType:
        key = (shape, dtype)
        array_type = self._recent_types.get(key)
        if array_type is None:
            if len(self._recent_types) >= _RECENT_TYPES:
                self._recent_types.clear()
            array_type = self._recent_types[key] = self.array_type(shape, dtype)
        return array_type

    def scalar_type(self, dtype: DType) -> ArrayType:
        array_type = self._recent_types.get(dtype)
        if array_type is None:
            array_type = self._recent_types[dtype] = self.array_type((), dtype, scalar=True)
        return array_type


class ArrayType:
    """All that planning may know of a value. Types are interned, so plan keys hash them by identity."""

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
        "spec",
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
        self.spec = Spec(shape, dtype, None, scalar)  # type: ignore[arg-type]
        self.known = shape is not None and dtype is not None
        self.nbytes = 0 if shape is None or dtype is None else math.prod(shape) * dtype.itemsize
        # Once finished, such a value works on any executor. A variable's value (a resource) never does.
        self.portable = home is memory and memory is self.runtime.host and not resource
        self.in_host_memory = not memory.driver.owns_memory


class Plan:
    def __init__(
        self,
        op: OpDef,
        attrs: Attrs,
        home: DeviceState,
        pool: Any,
        kernel: Kernel,
        types: tuple[ArrayType, ...],
        source: DeviceState | None = None,
    ) -> None:
        # What runs, and where.
        self.op = op
        self.attrs = attrs
        self.home = home
        self.pool = pool
        self.kernel = kernel
        self.types = types
        self.source = source  # for a copy: where from
        # A user's kernel or another process may take any time, or wait for a later node.
        remote = not is_local(home.device) or (source is not None and not is_local(source.device))
        self.is_opaque = op.custom is not None or remote
        # The op's, where compiled code reads them faster.
        self.pure, self.tolerant, self.mutates, self.is_view = op.pure, op.tolerant, op.mutates, op.is_view
        self.runs_users_code = op.custom is not None
        # What it changes: its first so many results are the next versions of as many operands.
        self.targets = len(op.resources) if op.tolerant else op.mutates
        self.replaces_target = op.replaces_target
        # It computes a variable's next value, which a tolerant node then stores.
        self.is_assignment = bool(op.anchors) and not (op.pure or op.tolerant or self.runs_users_code)

        # What the call itself must see to.
        self.check: Callable[[list[Any]], None] | None = None  # raises what the values of literals decide
        self.raises: Errors | None = None  # what its data can make it raise. None if its caller never waits for that.
        self.copies: tuple[tuple[int, DeviceState], ...] = ()  # operands that need a copy, and where to
        self.warnings: tuple[str, ...] = ()

        # How long it takes. Of a user's kernel, or of operands of unknown shape, nothing is known.
        self.cost = math.inf
        self.strided_cost = 0.0  # if an operand is not contiguous, and so is copied first
        self.unit_cost = 0.0  # for each element, if only the operands' shapes are unknown
        self.may_inline = False  # a built-in host op that needs no copy, and is cheap enough for some callers
        self.kind = 0  # for the caller's pacing
        self.is_heavy_blas = False
        self.ufunc: Any = None  # if the kernel is no more than a call of that, on small arrays
        self.is_short = False
        self.is_long = False

        # How it runs together with others.
        # claim(scheduler, node) takes the nodes that can run with this one. It gives None if it runs alone.
        self.claim: Callable[..., Any] | None = None
        self.fusable: Fusable | None = None

    def failing(self, kernel: Kernel) -> Plan:
        """The same call, with a kernel that only raises."""
        plan = Plan(self.op, self.attrs, self.home, self.pool, kernel, self.types)
        plan.check = self.check
        return plan
