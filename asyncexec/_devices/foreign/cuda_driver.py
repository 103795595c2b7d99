"""The driver behind ``Cuda``.

Kernels go to one stream and copies to another. A batch of dependent kernels is launched without waiting, and a node
ends only once an event behind its work has fired. So whatever one stream hands to the other is complete.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import cupy
import cupyx
import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import DType, Shape
from ..._base.errors import DeviceError
from ..._base.op_def import OpDef
from ..buffers import is_only_reference
from ..in_order import all_failed, run_in_order
from ..interface import BatchCall, Driver
from . import cuda_copies
from .calls import residents_in
from .cuda_functions import CUPY, NAMESPACE, cupy_loop
from .elementwise import loop_dtype
from .kernels import LibraryDriver
from .layout import Buffer, Resident
from .selection import last_writes
from .unsupported import require

T = TypeVar("T")

_DTYPES = frozenset(map(np.dtype, "?bhilqBHILQefdFD"))
_CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)


class CudaDriver(LibraryDriver):
    device_type = "GPU"
    batch_limit = 256
    xp = NAMESPACE
    table = CUPY

    to_device = staticmethod(cuda_copies.to_device)
    to_host = staticmethod(cuda_copies.to_host)
    loop = staticmethod(cupy_loop)

    def __init__(self, index: int) -> None:
        self._index = index
        self._lock = threading.Lock()
        # Made on first use, since a context takes time and memory on a GPU that the program may never use.
        self._streams: dict[str, Any] = {}

    @contextlib.contextmanager
    def _on(self, name: str) -> Iterator[None]:
        """Launch on that stream, and on leaving wait for it."""
        try:
            with cupy.cuda.Device(self._index), cupyx.errstate(linalg="raise"):
                with self._lock:
                    if name not in self._streams:
                        self._streams[name] = cupy.cuda.Stream(non_blocking=True)
                with self._streams[name] as stream:
                    try:
                        yield
                    finally:
                        _wait_for(stream)
        except _CUDA_ERRORS as error:
            raise DeviceError(f"CUDA device {self._index} has failed: {error}") from error

    def batches(self, op: OpDef) -> bool:
        return op.custom is None  # a user's kernel must not run before its inputs' indices are checked

    def run_batch(self, calls: Sequence[BatchCall]) -> list[Any]:
        # Freed memory is reused at once by the stream that allocated it, which for an input may be the other one.
        inputs = [item.buffer.flat for call in calls for item in residents_in(call.operands)]
        checks: list[list[Callable[[], None]]] = [[] for _ in calls]

        def launch(position: int) -> Any:
            call = calls[position]
            self.launched.checks = checks[position]
            for target in range(call.op.mutates):
                self.with_room(functools.partial(self._own, call.operands, target))
            launch = functools.partial(call.kernel.launch, *call.operands)  # type: ignore[attr-defined]
            results = call.context.run(self.with_room, launch)
            return (results,) if call.op.outputs is None else results

        try:
            with self._on("compute"):
                outcomes = run_in_order([call.operands for call in calls], [call.kept for call in calls], launch)
                for position in range(len(calls)):
                    try:
                        for check in checks[position]:
                            check()
                    except IndexError as error:
                        outcomes[position] = error
        except Exception as error:
            return all_failed(len(calls), error)
        del inputs
        return outcomes

    def finished(self, work: Callable[[], T]) -> T:
        with self._on("compute"):
            return work()

    def upload(self, array: NDArray[Any]) -> Resident:
        with self._on("copies"):
            return self.with_room(functools.partial(self.send, array))

    def download(self, data: Resident) -> NDArray[Any]:
        with self._on("copies"):
            return self.with_room(functools.partial(self.fetch, data))

    def receive(self, data: Any, source: Driver) -> Any:
        if not isinstance(source, CudaDriver) or not data.is_dense():
            return super().receive(data, source)
        with self._on("copies"):
            flat = self.with_room(functools.partial(cupy.empty, data.size, data.dtype))
            if data.size:
                flat.data.copy_from_device_async(data.buffer.flat.data + data.offset, data.nbytes)
        return Resident.dense(flat, data.dtype, data.shape, data.order())

    def make_exclusive(self, operands: list[Any], position: int) -> None:
        source = operands[position].buffer.flat
        self.run_alone(functools.partial(self._own, operands, position))
        del source

    def _own(self, operands: list[Any], position: int) -> None:
        buffers = [operands[position].buffer]
        if not (is_only_reference(operands, position) and is_only_reference(buffers, 0, besides=1)):
            [shared] = buffers
            operands[position] = operands[position].on(Buffer(shared.flat.copy(), shared.dtype, shared.nbytes))

    def can_hold(self, dtype: DType | None) -> bool:
        return dtype is None or dtype in _DTYPES

    def view(self, resident: Resident) -> Any:
        if not resident.size:
            return cupy.empty(resident.shape, resident.dtype)
        # A GPU faults on an element that is not aligned, which a view as another dtype can make.
        if resident.dtype != resident.buffer.dtype and not self._is_aligned(resident):
            return self.view(self.send(self.fetch(resident, strided=True)))
        memory = resident.buffer.flat.data + resident.offset
        return cupy.ndarray(resident.shape, resident.dtype, memory, resident.strides)

    @staticmethod
    def _is_aligned(resident: Resident) -> bool:
        return not any(step % resident.dtype.itemsize for step in (resident.offset, *resident.strides))

    def detach(self, flat: Any, inputs: Sequence[Resident]) -> Any:
        shared = any(flat.data.mem is item.buffer.flat.data.mem for item in inputs)
        return flat.copy() if shared or not flat.flags.c_contiguous else flat

    def operand(self, item: Any, dtype: DType) -> Any:
        return self.load(item, dtype) if type(item) is Resident else dtype.type(item)

    def assign(self, target: Resident, array: Any) -> None:
        require(self._is_aligned(target))
        cupy.copyto(self.view(target), self._apart(array, target.buffer))

    def scatter(self, buffer: Buffer, places: Any, values: Any) -> None:
        # Which of several writes to one place wins is open on a GPU, so all are given the last one's value.
        buffer.flat[places] = values[last_writes(self.xp, places, places)]

    def apply_into(self, target: Resident, ufunc: np.ufunc, operands: Sequence[Any]) -> bool:
        if ufunc.signature is not None or ufunc is np.power or not target.size or not self._is_aligned(target):
            return False
        loop, result = loop_dtype(ufunc, operands)
        function = self.loop(ufunc, loop) if self.can_hold(loop) and result == target.dtype else None
        if function is None or getattr(np, ufunc.__name__, None) is not ufunc:
            return False
        out = self.view(target)

        def given(item: Any) -> Any:
            if type(item) is not Resident:
                return self.operand(item, loop)
            same = item.buffer is target.buffer and all(
                getattr(item, name) == getattr(target, name) for name in ("offset", "shape", "strides")
            )
            return out if same and item.dtype == loop == result else self._apart(self.load(item, loop), target.buffer)

        function(*map(given, operands), out=out)
        return True

    @staticmethod
    def _apart(array: Any, buffer: Buffer) -> Any:
        return array.copy() if array.data.mem is buffer.flat.data.mem else array

    def arange(self, length: int) -> Any:
        return cupy.arange(length, dtype=self.index_dtype)

    def full(self, shape: Shape, value: Any, dtype: DType) -> Any:
        return cupy.full(shape, dtype.type(value), dtype)

    def dtype_of(self, array: Any) -> DType:
        return array.dtype  # type: ignore[no-any-return]

    def convert(self, array: Any, dtype: DType) -> Any:
        return array.astype(dtype)

    def claim(self, result: Any) -> Any:
        return cupy.array(result, order="C")

    def fatal(self, error: Exception) -> Exception | None:
        if isinstance(error, _CUDA_ERRORS):
            return DeviceError(f"CUDA device {self._index} has failed: {error}")
        return super().fatal(error)

    def free_memory(self) -> None:
        super().free_memory()
        cupy.get_default_memory_pool().free_all_blocks()

    def close(self) -> None:
        # The pool keeps free memory for each stream, and no other executor uses these.
        with contextlib.suppress(*_CUDA_ERRORS):
            for stream in list(self._streams.values()):
                with cupy.cuda.Device(self._index):
                    cupy.get_default_memory_pool().free_all_blocks(stream)


def _wait_for(stream: Any) -> None:
    event = cupy.cuda.Event(block=True, disable_timing=True)
    event.record(stream)
    event.synchronize()
