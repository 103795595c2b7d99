"""``save`` and ``restore``, each written once as steps for both the async and the blocking form."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Coroutine, Mapping
from typing import Any

from numpy.typing import NDArray

from .._array.transfers import host_value
from .._base.array_spec import DType
from .._base.errors import CheckpointError
from .._base.locks import IMPORTING, fork_safe_lock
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
    """Write the variables, as of this call, to a plain ``.npz`` file, which ``np.load`` reads.

    The file is replaced whole or not at all, even if the save is cancelled or the process is killed. The work runs
    on a thread of its own. ``ae.sync.save`` is the blocking form.

    Args:
        path: The file to write. No suffix is added.
        variables: The variables by name. A name has at most 65,531 bytes in UTF-8.

    Raises:
        CheckpointError: The format cannot hold a name or a dtype, or ``path`` is not a regular file.
        TypeError: ``variables`` is not a dict from ``str`` to ``Variable``.
        OSError: The file cannot be written.
    """
    return await_on(saving(path, variables))


def restore(path: PathLike, variables: Mapping[str, Variable]) -> Coroutine[Any, Any, None]:
    """Assign each variable its entry of an ``.npz`` file. After an error or a cancellation none has changed.

    It never loads a pickle, and the variables, not the file, decide how much is read. ``ae.sync.restore`` is the
    blocking form.

    Args:
        path: A file from ``save``, ``np.savez`` or ``np.savez_compressed``. Entries that are not asked for are
            ignored, as long as there are at most 100,000 of them and their directory takes at most 16 MiB.
        variables: The variables by name.

    Raises:
        CheckpointError: The file is damaged or over those limits, lacks a name, or has another shape or dtype.
        TypeError: ``variables`` is not a dict from ``str`` to ``Variable``.
        OSError: The file cannot be opened.
    """
    return await_on(restoring(path, variables))


def saving(path: PathLike, variables: Mapping[str, Variable]) -> Steps[None]:
    """Not a generator, so that the variables are read at the call."""
    path, variables = _checked("save", path, variables)
    if os.path.basename(path) in ("", os.curdir, os.pardir):
        raise CheckpointError(f"cannot save to {path!r}, which names a folder. Add the name of a file.")
    for name in variables:
        if name.endswith(".npy") and f"{name}.npy" in variables:
            raise CheckpointError(f"cannot save both {name!r} and {name + '.npy'!r}: np.load would mix them up")
    with CALL_LOCK:
        states = {name: variable._current() for name, variable in variables.items()}
        turn = _Turn()

    def steps() -> Steps[None]:
        arrays = dict(zip(states, (yield from waits.all_on_host(list(states.values()))), strict=True))

        def write(poll: Poll) -> None:
            with IMPORTING:
                from .npz_writer import write_arrays  # zipfile is slow to import

            write_arrays(path, arrays, turn.publish, poll)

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


class _Turn:
    """Keeps overlapping saves to one file in call order: a slow one must not replace a newer file.

    Which file a path names is known only after asking the file system, which the caller must not wait for.
    """

    def __init__(self) -> None:
        self._number = _next_turn()
        self._written_by_later: set[object] = set()
        _open_turns.add(weakref.ref(self, _open_turns.discard))

    def publish(self, temporary: str, target: str) -> None:
        folder = os.stat(os.path.dirname(target))
        file = (folder.st_dev, folder.st_ino, os.path.normcase(os.path.basename(target)))
        with _publishing:
            if file in self._written_by_later:
                return
            os.replace(temporary, target)
            for reference in _open_turns.copy():
                if (turn := reference()) is not None and turn._number < self._number:
                    turn._written_by_later.add(file)


_next_turn = itertools.count().__next__
_open_turns: set[weakref.ref[_Turn]] = set()
_publishing = fork_safe_lock()


def _checked(action: str, path: PathLike, variables: Mapping[str, Variable]) -> tuple[str, dict[str, Variable]]:
    if current_scope().is_traced():
        raise TypeError(f"{action}() cannot be traced: call it outside the function")
    if not isinstance(variables, Mapping):
        raise TypeError(f"{action}() takes a dict from names to variables, not {type(variables).__name__}")
    for name, variable in variables.items():
        if not isinstance(name, str):
            raise TypeError(f"{action}() takes a dict from str to Variable, but the key {name!r} is not a str")
        if not isinstance(variable, Variable):
            raise TypeError(f"{action}() takes a dict from str to Variable, but {name!r} has {type(variable).__name__}")
        if not _fits_an_archive(name):
            raise CheckpointError(f"cannot {action} {name[:100]!r}: an .npz file cannot hold that name")
        if variable.dtype.hasobject:
            raise CheckpointError(
                f"cannot {action} {name!r}: .npz files hold {variable.dtype} only as a pickle. "
                "Use text of a fixed width, such as 'U32'."
            )
        if not _is_numpys_own(variable.dtype):
            raise CheckpointError(
                f"cannot {action} {name!r}: an .npz file cannot name the dtype {variable.dtype}, which is not NumPy's "
                "own. Use a variable of a wider dtype, or of its bits as integers."
            )
    return _absolute(os.fsdecode(path)), dict(variables)


def _absolute(path: str) -> str:
    """Taken at the call, since the working directory may change before the file is opened."""
    folder, name = os.path.split(path)
    if os.name == "nt":  # where each drive has a working directory, and ".." ignores links
        return os.path.join(os.path.abspath(folder), name)
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _is_numpys_own(dtype: DType) -> bool:
    fields = (dtype.base.fields or {}).values()
    return type(dtype.base).__module__ == "numpy.dtypes" and all(_is_numpys_own(field[0]) for field in fields)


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
    return copy_of(value, array_type.memory, current_scope().changed(group=None))


def _assign_all(variables: list[Variable], staged: list[Value]) -> None:
    # Outside every group, so that no cancellation takes some and leaves the rest. Under the call lock nothing waits.
    with changed_scope(group=None), CALL_LOCK:
        for variable in variables:
            state = variable._current()
            if state.type.runtime.closed and not current_scope().in_kernel():
                raise state.type.runtime.closed_error()
            if state.failure is not None:
                raise state.failure.retrieve()
        before = [variable._state for variable in variables]
        try:
            for variable, value in zip(variables, staged, strict=True):
                variable._apply_and_store(REPLACE, value)
        except BaseException:  # from a signal handler
            for variable, state in zip(variables, before, strict=True):
                variable._state = state
            raise
