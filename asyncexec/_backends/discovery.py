"""The devices of an executor that was given none."""

from __future__ import annotations

from .cpu import Cpu
from .interface import Backend


def default_backends() -> list[Backend]:
    return [Cpu()]
