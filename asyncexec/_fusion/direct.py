"""What is left of ``direct.pyx`` uncompiled: no call is faster than the ufunc's own."""

from __future__ import annotations

from typing import Any


def call_small(ufunc: Any, a: Any, b: Any) -> Any:
    """``ufunc(a, b)``, or ``ufunc(a)`` if ``b`` is None. None means that the caller must ask NumPy itself."""
    return None


def update_small(action: Any, target: Any, other: Any) -> bool:
    """``action(target, other)``, which is an operator in place. False means that the caller must do that."""
    return False
