"""The devices of an executor that was given none."""

from __future__ import annotations

from .._base.errors import DeviceError, logger
from .cpu import Cpu
from .cuda import Cuda, count_gpus
from .interface import Backend


def default_backends() -> list[Backend]:
    try:
        return [Cpu(), *map(Cuda, range(count_gpus()))]
    except DeviceError as error:
        logger.debug("The executor has no GPU: %s", error)
        return [Cpu()]
