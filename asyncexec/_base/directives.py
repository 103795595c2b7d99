"""Cython's class decorators, doing nothing, for the modules that also run uncompiled.

Those modules import this one as ``cython``. The compiler reads the decorators by name, and no .pxd can hold them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def _unchanged(cls: T) -> T:
    return cls


def _with_option(option: object) -> Callable[[T], T]:
    return _unchanged


def cast(cls: type, item: T) -> T:
    """Compiled, this saves a second walk through the class's bases after an ``isinstance``."""
    return item


compiled = False
cclass = _unchanged
freelist = trashcan = _with_option
