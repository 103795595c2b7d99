"""The arrays of a device that belong to another library: making, copying and converting them."""

from __future__ import annotations

import abc
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import DType, Shape
from ..._base.op_def import CustomKernel
from ..host_kernels import adopt, lend
from ..interface import Driver, Kernel
from .layout import Buffer, Order, Resident, memory_order, unflatten
from .unsupported import require

T = TypeVar("T")


class _Launched(threading.local):
    # What to check once the work that this thread has launched is complete.
    checks: list[Callable[[], None]]


class Library(Driver):
    xp: Any  # a namespace with the Array API's functions
    index_dtype: DType = np.dtype(np.int64)
    # The calls that NumPy made on host copies, since the library could not.
    detours = 0
    launched = _Launched()

    # What each library provides.

    @abc.abstractmethod
    def to_device(self, flat: NDArray[Any]) -> Any:
        """A copy of a contiguous vector."""

    @abc.abstractmethod
    def to_host(self, flat: Any) -> NDArray[Any]:
        """A writable copy of a vector."""

    @abc.abstractmethod
    def view(self, resident: Resident) -> Any:
        """The library's array for a resident, which may share its memory."""

    @abc.abstractmethod
    def assign(self, target: Resident, array: Any) -> None:
        """Write an array of the target's shape and dtype."""

    @abc.abstractmethod
    def scatter(self, buffer: Buffer, places: Any, values: Any) -> None:
        """Write a vector to those positions. Of several writes to one, the last counts."""

    @abc.abstractmethod
    def arange(self, length: int) -> Any: ...

    @abc.abstractmethod
    def full(self, shape: Shape, value: Any, dtype: DType) -> Any: ...

    @abc.abstractmethod
    def dtype_of(self, array: Any) -> DType: ...

    @abc.abstractmethod
    def convert(self, array: Any, dtype: DType) -> Any: ...

    @abc.abstractmethod
    def loop(self, ufunc: np.ufunc, dtype: DType) -> Callable[..., Any] | None:
        """The function that agrees with an elementwise ufunc on operands of that dtype."""

    @abc.abstractmethod
    def finished(self, work: Callable[[], T]) -> T:
        """Do work on the device, and wait until the arrays that it gives are computed."""

    @abc.abstractmethod
    def claim(self, result: Any) -> Any:
        """The array that a user's kernel returned, as one of the device's that the kernel cannot change."""

    def detach(self, flat: Any, inputs: Sequence[Resident]) -> Any:
        """``flat``, or a copy of it if a write could show in one of the inputs."""
        return flat

    def apply_into(self, target: Resident, ufunc: np.ufunc, operands: Sequence[Any]) -> bool:
        """Apply a ufunc with ``out=target``, if that saves a temporary."""
        return False

    def operand(self, item: Any, dtype: DType) -> Any:
        """Like ``load``, for an operand of a ufunc."""
        return self.load(item, dtype)

    def fatal(self, error: Exception) -> Exception | None:
        """The error to report, if computing on the host is no answer to this one."""
        return error if isinstance(error, MemoryError) else None

    # The driver's interface.

    def custom_kernel(self, kernel: CustomKernel) -> Kernel:
        def keep(position: int, result: Any) -> Any:
            if position in kernel.host_outputs:
                return adopt([result])[0]
            array = self.claim(result)
            return self.store(array, self._held(self.dtype_of(array)))

        def run(operands: Sequence[Any]) -> list[Any]:
            results = kernel.run(*[self.view(item) if type(item) is Resident else item for item in lend(operands)])
            return [keep(position, result) for position, result in enumerate(results)]

        return lambda *operands: self.run_alone(functools.partial(run, operands), repeatable=False)

    def upload(self, array: NDArray[Any]) -> Resident:
        return self.run_alone(functools.partial(self.send, array))

    def download(self, data: Resident) -> NDArray[Any]:
        return self.fetch(data)

    # What kernels and translations build on.

    def run_alone(self, work: Callable[[], T], repeatable: bool = True) -> T:
        def checked() -> T:
            checks = self.launched.checks = []
            results = self.with_room(work, repeatable)
            for check in checks:
                check()
            return results

        return self.finished(checked)

    def check_bounds(self, index: Any, length: int, axis: int) -> None:
        """Have the call fail if an index is out of range. Looking now would stall the device."""
        extremes = self.xp.min(index), self.xp.max(index)

        def check() -> None:
            for extreme in map(int, extremes):
                if not -length <= extreme < length:
                    raise IndexError(f"index {extreme} is out of bounds for axis {axis} with size {length}")

        self.launched.checks.append(check)

    def with_room(self, work: Callable[[], T], repeatable: bool = True) -> T:
        """If memory runs out, free what can be freed and try once more."""
        try:
            return work()
        except Exception as error:
            fatal = self.fatal(error) or error
            if isinstance(fatal, MemoryError):
                self.free_memory()
            if not (repeatable and isinstance(fatal, MemoryError)):
                if fatal is error:
                    raise
                raise fatal from error
        return self.with_room(work, repeatable=False)

    def free_memory(self) -> None:
        self.free_kept_copies()

    def send(self, array: NDArray[Any]) -> Resident:
        dtype = self._held(array.dtype)
        order = None if array.flags.c_contiguous else memory_order(array.strides)
        return Resident.dense(
            self.to_device(array.transpose(order or range(array.ndim)).ravel()), dtype, array.shape, order
        )

    def fetch(self, resident: Resident, strided: bool = False) -> NDArray[Any]:
        """A host copy. A ``strided`` one has the very same strides, and else only their order."""
        if not resident.size:
            return np.empty(resident.shape, resident.dtype)
        buffer = resident.buffer
        low, high = resident.span()
        if strided or high - low <= 2 * resident.nbytes:
            size = buffer.dtype.itemsize
            array = resident.over(self.to_host(buffer.flat[low // size : -(-high // size)]), low - low % size)
            return array if strided or resident.is_dense() or 0 in resident.strides else array.copy(order="K")
        order = resident.order()
        return unflatten(self.to_host(self.flatten(self.view(resident), order)), resident.shape, order)

    def flatten(self, array: Any, order: Order | None = None) -> Any:
        return self.xp.reshape(array if order is None else self.xp.permute_dims(array, order), (-1,))

    def store(self, array: Any, dtype: DType, order: Order | None = None, inputs: Sequence[Resident] = ()) -> Resident:
        shape = tuple(array.shape)
        order = order if order is not None and len(order) == len(shape) else None
        return Resident.dense(self.detach(self.flatten(self.cast(array, dtype), order), inputs), dtype, shape, order)

    def load(self, item: Any, dtype: DType | None = None) -> Any:
        """The library's array for a resident or a scalar, converted as an assignment would convert it."""
        if type(item) is Resident:
            return self.view(item) if dtype is None else self.cast(self.view(item), dtype)
        require(dtype is not None and isinstance(item, int | float | complex | np.number | np.bool_))
        value = np.empty((), dtype)
        value[()] = item
        return self.full((), value.item(), value.dtype)

    def cast(self, array: Any, dtype: DType) -> Any:
        source = self.dtype_of(array)
        if source == dtype:
            return array
        require(self.can_hold(dtype) and (source.kind != "c" or dtype.kind == "c"))
        # A CPU wraps a float that is out of a narrow integer's range, where a GPU would clamp it.
        if source.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 8 and self.can_hold(np.dtype(np.int64)):
            array = self.convert(array, np.dtype(np.int64))
        return self.convert(array, dtype)

    def conform(self, value: Any, dtype: DType, shape: Shape) -> Any:
        """The value of an assignment, broadcast to the shape that it fills."""
        array = self.load(value, dtype)
        if array.ndim > len(shape):
            extra = array.ndim - len(shape)
            require(set(array.shape[:extra]) == {1})
            array = self.xp.reshape(array, tuple(array.shape[extra:]))
        return self.xp.broadcast_to(array, shape)

    def _held(self, dtype: DType) -> DType:
        if not self.can_hold(dtype):
            raise TypeError(f"this {self.device_type} cannot hold the dtype {dtype}")
        return dtype
