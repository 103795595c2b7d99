"""NVIDIA GPUs, through CuPy. Importing this module does not import CuPy."""

from __future__ import annotations

import operator
import os
import re

from .._base.errors import DeviceError
from .._base.locks import IMPORTING
from .interface import Backend, Driver

_OLDEST_CUPY = (14, 2)  # earlier ones give wrong results for some of the calls that are made

# The process that first used CUDA. A forked child inherits a driver that no longer works.
_first_user: list[int] = []


class Cuda(Backend):
    """An NVIDIA GPU, on which CuPy runs the kernels. It needs the extra ``cuda``.

    Args:
        index: CUDA's number for the GPU.

    Raises:
        DeviceError: CuPy is missing or too old, or there is no such GPU.
    """

    def __init__(self, index: int = 0) -> None:
        self._index = operator.index(index)
        count = count_gpus()
        if not 0 <= self._index < count:
            raise DeviceError(f"there is no CUDA device {index}: CuPy finds {count}")

    def _open(self) -> Driver:
        count_gpus()
        with IMPORTING:
            from .foreign.cuda_driver import CudaDriver

        return CudaDriver(self._index)

    def __repr__(self) -> str:
        return f"Cuda({self._index})"


def count_gpus() -> int:
    """Raises ``DeviceError``, with the cause, if CUDA cannot be used at all."""
    if _first_user and _first_user[0] != os.getpid():
        raise DeviceError("CUDA does not survive fork. Start the process with the method 'spawn'.")
    try:
        with IMPORTING:
            import cupy
    except Exception as error:  # a damaged installation raises all sorts
        raise DeviceError(f"Cuda needs CuPy, which the extra 'cuda' installs. Importing it failed: {error}") from error
    try:
        if tuple(map(int, re.findall(r"\d+", cupy.__version__)[:2])) < _OLDEST_CUPY:
            oldest = ".".join(map(str, _OLDEST_CUPY))
            raise RuntimeError(f"CuPy {cupy.__version__} is installed, and {oldest} or later is needed")
        count: int = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        raise DeviceError(f"CUDA is not available: {error}") from error
    _first_user[:] = [os.getpid()]
    return count
