"""``save`` and ``restore``, each written once as steps for both the async and the blocking form."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Coroutine, Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from .._array.transfers import host_value
from .._base.errors import CheckpointError
from .._base.locks import IMPORTING
from .._placement.scope import changed_scope, current_scope
from .._runtime import waits
from .._runtime.call_lock import CALL_LOCK
from .._runtime.copies import copy_of
from .._runtime.suspend import Steps, await_on
from .._scheduler.node import Value
from .._state.ops import REPLACE
from .._state.variable import Variable
from .background import Poll, in_own_thread

PathLike = str | os.PathLike[str]


def save(path: PathLike, variables: Mapping[str, Variable]) -> Coroutine[Any, Any, None]:
    """Write the variables, as of this call, to a plain ``.npz`` file. ``path`` is replaced atomically."""
    return await_on(saving(path, variables))


def restore(path: PathLike, variables: Mapping[str, Variable]) -> Coroutine[Any, Any, None]:
    """Assign each variable its entry of an ``.npz`` file. After a ``CheckpointError`` no variable has changed."""
    return await_on(restoring(path, variables))


def saving(path: PathLike, variables: Mapping[str, Variable]) -> Steps[None]:
    """Not a generator, so that the variables are read at the call."""
    path, variables = _checked("save", path, variables)
    with CALL_LOCK:
        states = {name: variable._current() for name, variable in variables.items()}
        destination = _destinations.setdefault((os.getpid(), path), _Destination())
        turn = next(destination.turns)

    def steps() -> Steps[None]:
        arrays = dict(zip(states, (yield from waits.all_on_host(list(states.values()))), strict=True))
        publish = functools.partial(destination.publish, turn)

        def write(poll: Poll) -> None:
            with IMPORTING:
                from .npz_writer import write_arrays  # zipfile is slow to import

            write_arrays(path, arrays, publish, poll)

        yield from in_own_thread(write)

    return steps()


def restoring(path: PathLike, variables: Mapping[str, Variable]) -> Steps[None]:
    path, variables = _checked("restore", path, variables)

    def read(poll: Poll) -> dict[str, NDArray[Any]]:
        with IMPORTING:
            from .npz_reader import read_arrays

        return read_arrays(path, {name: (v.shape, v.dtype) for name, v in variables.items()}, poll)

    def steps() -> Steps[None]:
        arrays = yield from in_own_thread(read)
        # Every value reaches its device before any is assigned, since a device may run out of memory.
        staged = [_on_device_of(variable, arrays.pop(name)) for name, variable in variables.items()]
        yield from waits.all_computed(staged)
        _assign_all(list(variables.values()), staged)

    return steps()


class _Destination:
    """Keeps overlapping saves to one path in call order: a slow one must not replace a newer file."""

    def __init__(self) -> None:
        self.turns = itertools.count()
        self._lock = threading.Lock()
        self._newest = -1

    def publish(self, turn: int, temporary: str, target: str) -> None:
        with self._lock:
            if turn > self._newest:
                os.replace(temporary, target)
                self._newest = turn


# Guarded by CALL_LOCK. The process id keeps a forked child away from a lock that its parent held.
_destinations: weakref.WeakValueDictionary[tuple[int, str], _Destination] = weakref.WeakValueDictionary()


def _checked(action: str, path: PathLike, variables: Mapping[str, Variable]) -> tuple[str, dict[str, Variable]]:
    if current_scope().tracer is not None:
        raise TypeError(f"{action}() cannot be traced: call it outside the function")
    if not isinstance(variables, Mapping):
        raise TypeError(f"{action}() takes a dict from names to variables, not {type(variables).__name__}")
    for name, variable in variables.items():
        if not isinstance(name, str) or not isinstance(variable, Variable):
            raise TypeError(f"{action}() takes a dict from str to Variable, but {name!r} has {type(variable).__name__}")
        if not _fits_an_archive(name):
            raise CheckpointError(f"cannot {action} {name[:100]!r}: an .npz file cannot hold that name")
        if variable.dtype.hasobject:
            raise CheckpointError(
                f"cannot {action} {name!r}: .npz files hold {variable.dtype} only as a pickle. "
                "Use text of a fixed width, such as 'U32'."
            )
    # Absolute, since the working directory may change before the file is opened.
    name = os.fsdecode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name), dict(variables)


def _fits_an_archive(name: str) -> bool:
    try:
        return "\0" not in name and len(f"{name}.npy".encode()) < 2**16
    except UnicodeEncodeError:
        return False


def _on_device_of(variable: Variable, array: NDArray[Any]) -> Value:
    array_type = variable._type()
    value = host_value(array, array_type.runtime)
    if array_type.memory is array_type.runtime.host:
        return value
    return copy_of(value, array_type.memory, replace(current_scope(), group=None))


def _assign_all(variables: list[Variable], staged: list[Value]) -> None:
    # Outside every group, so that no cancellation takes some and leaves the rest. Under the call lock nothing waits.
    with changed_scope(group=None), CALL_LOCK:
        for variable in variables:
            state = variable._current()
            if state.type.runtime.closed and not current_scope().in_kernel():
                raise state.type.runtime.closed_error()
            if state.failure is not None:
                raise state.failure.retrieve()
        for variable, value in zip(variables, staged, strict=True):
            variable._apply_and_store(REPLACE, value)
