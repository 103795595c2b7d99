"""NumPy on the host's cores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import DType, Result
from .._base.op_def import Attrs, CustomKernel, OpDef
from . import buffers
from .cores import MAX_WORKERS, default_workers
from .host_kernels import adopt, lend, numpy_kernel
from .interface import Backend, Driver, Kernel


class Cpu(Backend):
    """The processor, on which NumPy runs the kernels.

    Args:
        workers: The number of threads. By default it is ``ASYNCEXEC_NUM_THREADS`` if that is set, and else the least of
            the cores that the process may use and its container's CPU quota.

    Raises:
        ValueError: ``workers`` is not an integer from 1 to 4,096.
    """

    _survives_fork = True

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and (not isinstance(workers, int | np.integer) or not 1 <= workers <= MAX_WORKERS):
            raise ValueError(f"workers must be a positive integer of at most {MAX_WORKERS}, or None, not {workers!r}")
        self._workers = workers

    def _open(self) -> Driver:
        return CpuDriver(int(self._workers or default_workers()))

    def __repr__(self) -> str:
        return f"Cpu(workers={self._workers})"


class CpuDriver(Driver):
    owns_memory = False

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def kernel(self, op: OpDef, operands: Sequence[Any], results: Sequence[Result], attrs: Attrs) -> Kernel:
        return numpy_kernel(op, results, attrs)

    def custom_kernel(self, kernel: CustomKernel) -> Kernel:
        async def run_async(*operands: Any) -> list[Any]:
            return adopt(await kernel.run(*lend(operands)))

        return run_async if kernel.is_async else lambda *operands: adopt(kernel.run(*lend(operands)))

    def upload(self, array: NDArray[Any]) -> Any:
        return array

    def download(self, data: Any) -> NDArray[Any]:
        return np.asarray(data)

    def make_exclusive(self, operands: list[Any], position: int) -> None:
        buffers.make_exclusive(operands, position)

    def can_hold(self, dtype: DType | None) -> bool:
        return True
