"""The backends that an ``Executor`` can be given."""

from ._backends.array_api import ArrayApi
from ._backends.cpu import Cpu
from ._backends.cuda import Cuda
from ._backends.dask import dask_workers
from ._backends.emulated import Emulated

__all__ = ["ArrayApi", "Cpu", "Cuda", "Emulated", "dask_workers"]
