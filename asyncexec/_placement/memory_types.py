"""Whether a kernel's argument lives in its device's memory or in the host's."""

from __future__ import annotations

import enum
from typing import Final

from .._base.array_spec import DType, is_string


class MemoryType(enum.Enum):
    """Where a kernel's input or output is kept.

    Attributes:
        DEVICE: In the memory of the device that runs the kernel.
        HOST: In the host's memory, wherever the kernel runs.
    """

    DEVICE = "device"
    HOST = "host"


class Resource:
    """The type of ``resource``, which stands for a variable among dtypes."""

    def __repr__(self) -> str:
        return "resource"


resource: Final = Resource()
"""Stands for a variable among the dtypes that are given to ``Op.memory_types``."""


def memory_type(dtype: DType | Resource | None, *, named: bool, has_kernel: bool = True) -> MemoryType:
    """``named``: the kernel's ``host_memory`` lists the argument."""
    if named or isinstance(dtype, Resource) or is_string(dtype):
        return MemoryType.HOST
    return MemoryType.HOST if not has_kernel and is_int32(dtype) else MemoryType.DEVICE


def is_int32(dtype: DType | None) -> bool:
    """In either byte order."""
    return dtype is not None and dtype.kind == "i" and dtype.itemsize == 4
