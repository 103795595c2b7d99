"""Stands in for ``stacks.pyx`` in an uncompiled library, where no site could make use of a hot line."""

from __future__ import annotations

from types import CodeType
from typing import Any


def read_stacks(most_frames: int) -> list[list[tuple[CodeType, int | None, int, dict[str, Any]]]]:
    """For each thread, the code, line, offset and the globals of each frame, the innermost first."""
    return []
