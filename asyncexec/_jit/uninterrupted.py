"""Stands in for ``uninterrupted.pyx`` in an uncompiled library, where no other thread looks for hot lines."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import Any

# The code, line, offset and globals of each frame, the innermost first.
Stack = list[tuple[CodeType, int | None, int, dict[str, Any]]]


def call_uninterrupted(function: Callable[..., Any], *arguments: Any) -> Any:
    """For a function that is written in C."""
    return function(*arguments)


def read_stacks(most_frames: int) -> list[Stack]:
    """One for each thread."""
    return []


def read_own_stack(most_frames: int) -> Stack:
    return []
