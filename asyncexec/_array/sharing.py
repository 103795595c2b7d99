"""Getting at the memory behind a handle, for code that reads and writes it directly."""

from __future__ import annotations

from typing import Any

from .._base.ndarrays import rebase
from .._devices.buffers import copy_with_strides
from .._runtime.call_lock import CALL_LOCK
from .._runtime.suspend import Steps
from .._runtime.waits import computed, on_host
from .._scheduler.node import Value
from .lazy_views import accessor_along, storages_of
from .state import HandleState
from .storage import Storage


def is_in_host_memory(handle: HandleState) -> bool:
    """Whether all the storages behind it are."""
    path = handle._path
    return handle._type().in_host_memory and (path is None or all(s.type().in_host_memory for s in path.storages))


def shared_at_once(handle: HandleState) -> Any:
    """As ``shared_memory``, for an array on the ready path. None if that would take a wait or a large copy."""
    storage = handle._storage
    if storage is None or handle._ready() is None:
        return None
    with CALL_LOCK:
        whole: Any = storage.share() if storage.pending_value() is None else None
        view = None if whole is None else handle._layout()
        if view is None:
            return None
        return whole if view is handle._root else rebase(view, handle._root, whole)


def shared_memory(handle: HandleState) -> Steps[Any]:
    """The NumPy array that an array handle in host memory stands for, as an export of its storage.

    A buffer that an earlier op, a resolved array, a variable or the caller of ``asarray`` holds is copied first.
    """
    if handle._ready() is None and not handle._is_exported():
        yield from computed(handle._current())  # which raises whatever a wait for this very view would
    with CALL_LOCK:
        path = handle._as_path()
        lineage = path.lineage()
        storages, is_writable = storages_of(lineage), path.writable
        operands: list[Any] = [None] * len(storages)
        accessor = accessor_along(lineage, operands)
    for position in range(len(operands)):
        is_storage = position < len(storages)
        operands[position] = yield from (_share(storages[position]) if is_storage else on_host(operands[position]))
    array = accessor.follow(operands)[...]
    if not is_writable:
        array.flags.writeable = False
    return array


def _share(storage: Storage) -> Steps[Any]:
    source: Value | None = None
    copy = None
    while True:
        with CALL_LOCK:
            pending = storage.pending_value()
            if pending is None:
                array = storage.share(copy if storage.value is source else None)
                if array is not None:
                    return array
                source = storage.current()
        if pending is not None:
            yield from computed(pending)
        elif source is not None:
            copy = copy_with_strides(source.data)
