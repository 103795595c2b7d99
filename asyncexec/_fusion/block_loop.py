"""What is left of ``block_loop.pyx`` uncompiled: it reaches no inner loop, so nothing is fused."""

from __future__ import annotations

from typing import Any

# The compiled module's classes.
JobSlots: Any = None
Kernel: Any = None
Control: Any = None


def is_usable(capsule: object) -> bool:
    return False


def call_loop(capsule: object, arrays: list[Any]) -> bool:
    return False
