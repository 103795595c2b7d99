"""What the runtime asks of a device."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .._base.array_spec import DType, Result, Shape
from .._base.call_site import Site
from .._base.device_spec import HOST, DeviceSpec
from .._base.op_def import Attrs, CustomKernel, OpDef

# Takes a call's operands. Gives its result, or a sequence of results if the op has ``outputs``.
Kernel = Callable[..., Any]


class Earlier(NamedTuple):
    """An operand that an earlier call of the same batch makes."""

    call: int
    output: int


class BatchCall(NamedTuple):
    op: OpDef
    kernel: Kernel
    operands: list[Any]
    kept: list[bool]  # for each result: whether anyone outside the batch can read it
    context: Context  # the caller's, which holds its np.errstate
    results: Sequence[Result]  # as inferred
    site: Site  # where it was called


class Backend(abc.ABC):
    """A description of a device. It holds no state, so several executors may be given the same one."""

    # Whether a forked child can open it again.
    _survives_fork = False

    @abc.abstractmethod
    def _open(self) -> Driver: ...


class Driver(abc.ABC):
    """One device of one executor.

    *Data* is whatever holds an array in the device's memory. It has ``shape``, a NumPy ``dtype`` and ``nbytes``.
    In host memory it is a NumPy array or scalar.
    """

    device_type = "CPU"
    # The job, replica and task in the device's name.
    process: DeviceSpec = HOST
    workers = 1
    # Without a memory of its own, a device computes on host data, and a copy to it moves no bytes.
    owns_memory = True
    # Above 1, the device's nodes reach it through ``run_batch``, up to this many connected ones at a time.
    batch_limit = 1
    # Set by the runtime. Frees the kept copies on this device: call it before reporting that memory ran out.
    free_kept_copies: Callable[[], None]

    @abc.abstractmethod
    def kernel(self, op: OpDef, operands: Sequence[Any], results: Sequence[Result], attrs: Attrs) -> Kernel | None:
        """The kernel for a call of a built-in op, or None if the device has none. It must not wait.

        ``operands`` are Specs, whose shape and dtype may be None, or None for a literal that is no number.
        """

    @abc.abstractmethod
    def custom_kernel(self, kernel: CustomKernel) -> Kernel:
        """A user's kernel, adapted to take data and to give a sequence of data."""

    @abc.abstractmethod
    def upload(self, array: NDArray[Any]) -> Any:
        """Copy a host array, which never changes, to the device."""

    @abc.abstractmethod
    def download(self, data: Any) -> NDArray[Any]:
        """Copy data to the host. For a local device this works from any thread, and after ``close``."""

    @abc.abstractmethod
    def make_exclusive(self, operands: list[Any], position: int) -> None:
        """Leave at ``operands[position]`` data that a kernel may overwrite: a copy, unless only the list holds it."""

    def batches(self, op: OpDef) -> bool:
        """Whether the op may be part of a batch. If not, its kernel is called."""
        return True

    def run_batch(self, calls: Sequence[BatchCall]) -> list[Sequence[Any] | BaseException]:
        """Run calls in order, and give each one's results or its own exception. It must not raise.

        A result that is not kept may be None. A call that depends on a failed one may give anything. The driver
        takes over the lists of operands, and sees to ``make_exclusive`` itself for those that an op mutates.
        """
        raise NotImplementedError

    def can_hold(self, dtype: DType | None) -> bool:
        return dtype is None or dtype.kind in "biufc"

    def receive(self, data: Any, source: Driver) -> Any:
        """Copy data here from another device that has its own memory."""
        return self.upload(source.download(data))

    def describe(self, data: Any) -> tuple[Shape, DType]:
        return data.shape, data.dtype

    def close(self) -> None:  # noqa: B027
        """Called once, after the device's threads have ended."""
