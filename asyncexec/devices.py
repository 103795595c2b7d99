"""The backends that an ``Executor`` can be given."""

from ._devices.array_api import ArrayApi
from ._devices.cpu import Cpu
from ._devices.cuda import Cuda
from ._devices.dask import dask_workers
from ._devices.emulated import Emulated

__all__ = ["ArrayApi", "Cpu", "Cuda", "Emulated", "dask_workers"]
