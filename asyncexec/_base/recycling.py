"""Quicker allocation for one class whose instances are made by the million. Compiled, recycling.pyx stands in."""

from __future__ import annotations

from typing import Any


def recycle_instances(cls: type, owner: type) -> None:
    """Keep the memory of a few dead instances of ``cls`` for the next ones.

    ``owner`` is the base that has all its fields, so the destructors of the classes between the two can be skipped.
    Cython's own free lists serve only a class with no base.
    """


def new_instance(cls: Any) -> Any:
    """``cls.__new__(cls)``. For the recycled class it skips the same classes, which must override no C method."""
    return cls.__new__(cls)
