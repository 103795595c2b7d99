"""NumPy behind a memory of its own, to test placement without the hardware."""

from __future__ import annotations

import threading
import time
import weakref
from collections import deque
from collections.abc import Container, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import Result
from .._base.device_spec import checked_device_type
from .._base.errors import DeviceError
from .._base.op_def import Attrs, CustomKernel, OpDef
from . import buffers
from .host_kernels import adopt, lend, numpy_kernel
from .interface import Backend, Driver, Kernel


class Emulated(Backend):
    """A pretend accelerator, for testing placement without the hardware. It is NumPy behind a memory of its own.

    Args:
        device_type: The type under which ops are placed on it.
        memory_bytes: The size of its memory. An op whose result does not fit fails with ``MemoryError``. By default
            there is no limit.
        copy_seconds: How long each copy to or from it takes.

    Raises:
        ValueError: ``memory_bytes`` or ``copy_seconds`` is negative.
    """

    _survives_fork = True

    def __init__(self, device_type: str = "GPU", *, memory_bytes: int | None = None, copy_seconds: float = 0.0) -> None:
        if memory_bytes is not None and not memory_bytes >= 0:
            raise ValueError(f"memory_bytes must be None or at least 0, not {memory_bytes!r}")
        if not copy_seconds >= 0:
            raise ValueError(f"copy_seconds must be at least 0, not {copy_seconds!r}")
        self._settings = (checked_device_type(device_type), memory_bytes, copy_seconds)

    def _open(self) -> Driver:
        return EmulatedDriver(*self._settings)

    def __repr__(self) -> str:
        return "Emulated({!r}, memory_bytes={}, copy_seconds={})".format(*self._settings)


class Resident:
    """An array in an emulated device's memory. It is no array itself, so host code cannot use it by mistake."""

    __slots__ = ("driver", "dtype", "holder", "nbytes", "shape")

    def __init__(self, array: Any, driver: EmulatedDriver) -> None:
        self.holder = [array]
        self.driver = driver
        self.shape, self.dtype, self.nbytes = array.shape, array.dtype, array.nbytes

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise DeviceError(f"host code was given an array in the memory of an emulated {self.driver.device_type}")

    # Without these, NumPy would wrap it in an array of objects, and ``==`` would answer False.
    __array__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


class _Allocation(weakref.ref[Any]):
    __slots__ = ("key", "nbytes")
    key: int
    nbytes: int


class EmulatedDriver(Driver):
    def __init__(self, device_type: str, memory_bytes: int | None, copy_seconds: float) -> None:
        self.device_type = device_type
        self._capacity = memory_bytes
        self._copy_seconds = copy_seconds
        self._freed: deque[_Allocation] = deque()  # appended to by the collector, which must take no lock
        self._lock = threading.Lock()  # guards the two fields below
        self._allocations: dict[int, _Allocation] = {}
        self._used = 0

    def kernel(self, op: OpDef, operands: Sequence[Any], results: Sequence[Result], attrs: Attrs) -> Kernel | None:
        dtypes = [spec.dtype for spec in operands if spec is not None] + [dtype for _, dtype in results]
        if not all(map(self.can_hold, dtypes)):
            return None
        kernel = numpy_kernel(op, results, attrs)
        if op.outputs is None:
            return lambda *data: self._store(kernel(*self._load(data)))
        return lambda *data: [self._store(result) for result in kernel(*self._load(data))]

    def custom_kernel(self, kernel: CustomKernel) -> Kernel:
        def run(*data: Any) -> list[Any]:
            results = adopt(kernel.run(*lend(self._load(data, kernel.host_inputs))))
            return [
                result if position in kernel.host_outputs else self._store(result)
                for position, result in enumerate(results)
            ]

        return run

    def upload(self, array: NDArray[Any]) -> Resident:
        if not self.can_hold(array.dtype):
            raise TypeError(f"an emulated {self.device_type} holds only numbers, not {array.dtype}")
        return self._store(self._transfer(array))

    def download(self, data: Resident) -> NDArray[Any]:
        return self._transfer(self._load([data])[0])

    def receive(self, data: Any, source: Driver) -> Any:
        return self.upload(data.holder[0]) if type(data) is Resident else super().receive(data, source)

    def make_exclusive(self, operands: list[Any], position: int) -> None:
        if not (buffers.is_only_reference(operands, position) and buffers.is_sole_owner(operands[position].holder, 0)):
            operands[position] = self._store(buffers.copy_with_strides(operands[position].holder[0]))

    def _transfer(self, array: Any) -> NDArray[Any]:
        if self._copy_seconds:
            time.sleep(self._copy_seconds)
        return np.array(array, order="K")

    def _load(self, data: Sequence[Any], on_host: Container[int] = ()) -> list[Any]:
        for position, item in enumerate(data):
            if type(item) is Resident:
                misplaced = item.driver is not self or position in on_host
            else:
                misplaced = isinstance(item, np.ndarray) and position not in on_host
            if misplaced:
                raise DeviceError(f"input {position} is not in the memory where the {self.device_type} expects it")
        return [item.holder[0] if type(item) is Resident else item for item in data]

    def _store(self, array: Any) -> Resident:
        if self._capacity is not None and isinstance(array, np.ndarray):
            owner = array
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            if not self._allocate(owner, self._capacity):
                self.free_kept_copies()
                if not self._allocate(owner, self._capacity):
                    raise MemoryError(
                        f"the emulated {self.device_type} is out of memory: {owner.nbytes} bytes were asked for, "
                        f"and {self._used} of {self._capacity} are in use"
                    )
        return Resident(array, self)

    def _allocate(self, owner: NDArray[Any], capacity: int) -> bool:
        with self._lock:
            while self._freed:
                freed = self._freed.popleft()
                self._used -= freed.nbytes
                del self._allocations[freed.key]
            if id(owner) in self._allocations:
                return True
            if self._used + owner.nbytes > capacity:
                return False
            allocation = self._allocations[id(owner)] = _Allocation(owner, self._freed.append)
            allocation.key, allocation.nbytes = id(owner), owner.nbytes
            self._used += owner.nbytes
            return True
