"""``h[i, j] = number``. While such a write waits for its turn, the next ones join it instead of making nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.handle import Handle
from .._array.keys import NUMBER_TYPES
from .._array.paths import Path
from .._array.views import path_of
from .._array.writes import Write
from .._placement.scope import Scope, current_scope
from .._runtime.call_lock import CALL_LOCK
from .index_keys import check_bounds

# Bounds the memory that the executor's limits do not see.
_MOST_ENTRIES = 1024


class Elements:
    """Assignments that cannot fail, in order."""

    __slots__ = ("entries", "scope", "started")

    def __init__(self, scope: Scope, entry: tuple[Any, Any]) -> None:
        self.scope: Scope | None = scope
        self.entries = [entry]
        self.started = False

    def admits(self, scope: Scope, path: Path) -> bool:
        """Under the call lock. One scope means one group, so the entries would be cancelled together anyway."""
        assert path.root_value is not None
        runtime = path.root_value.type.runtime
        return self.scope is scope and len(self.entries) < _MOST_ENTRIES and not runtime.closed and not runtime.profiles


def _set_elements(target: Any, elements: Elements) -> None:
    elements.started = True
    elements.scope = None
    for key, number in elements.entries:
        target[key] = number


SET_ELEMENTS = Write("setitem", _set_elements)


def set_element(array: Handle, key: tuple[int, ...], value: Any) -> bool:
    """False if this is no plain assignment of one number, in an array on the host that is no view."""
    path = array._path or path_of(array)
    array_type, scope = path.type, current_scope()
    shape, dtype = array_type.shape, array_type.dtype
    if shape is None or dtype is None or len(key) != len(shape) or dtype.kind not in "biufc":
        return False
    if path.parent is not None or not array_type.portable or scope.tracer is not None:
        return False
    if type(value) is Handle:
        source = value._value
        if source is None or source.data is None or not source.type.portable:
            return False
        if source.type.shape != () or source.type.dtype is not dtype:
            return False
        value = source.data[()]
    elif type(value) not in NUMBER_TYPES:
        return False
    check_bounds(shape, range(len(shape)), key)
    number = np.empty((), dtype)
    number[()] = value
    entry = key, number[()]
    with CALL_LOCK:
        elements = path.family.open_write
        if elements is not None and elements.admits(scope, path):
            # Add first and look afterwards. If the kernel has started it may have seen the entry or not, and making
            # the assignment twice does no harm, since nothing has read the array in between.
            elements.entries.append(entry)
            if not elements.started:
                return True
    SET_ELEMENTS(array, [Elements(scope, entry)], cost=1, stays_open=True)
    return True
