"""What is left of ``routines.pyx`` uncompiled: each routine leaves the call to NumPy."""

from __future__ import annotations

from typing import Any


def roll(array: Any, shift: Any, axis: int) -> Any:
    return None


def gather(array: Any, *indices: Any) -> Any:
    return None


def compress(array: Any, mask: Any) -> Any:
    return None


def sum_over(array: Any, first: int, last: int, keeps_axes: bool) -> Any:
    return None
