"""The NumPy arrays among a traced call's results, which become handles on snapshots."""

from __future__ import annotations

import weakref
from collections import Counter
from typing import Any

import numpy as np


class NumpyResults:
    """Tells which snapshots may be written: those of memory that nothing else can see, so that no write is lost."""

    def __init__(self) -> None:
        self._owners: list[weakref.ref[Any] | None] = []

    def add(self, array: np.ndarray[Any, Any]) -> int:
        """Gives its position in ``are_private``."""
        owner = array
        while issubclass(type(owner.base), np.ndarray):
            owner = owner.base  # type: ignore[assignment]
        self._owners.append(weakref.ref(owner) if owner.flags.owndata and array.flags.writeable else None)
        return len(self._owners) - 1

    def are_private(self) -> list[bool]:
        """Call once the function's own result has been let go, and with it every array that only that held."""
        sharers = Counter(map(id, self._owners))  # all plain references to one object are one object
        return [owner is not None and owner() is None and sharers[id(owner)] == 1 for owner in self._owners]
