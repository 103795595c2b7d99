"""Blocking forms of the functions that wait. Each raises ``TimeoutError`` after ``timeout`` seconds."""

import time as _time
import typing as _typing
from collections import abc as _abc

import numpy.typing as _npt

from ._array.formulas import compute_open_formulas as _compute_open_formulas
from ._handle.handle import Handle as _Handle
from ._handle.waiting import current_values as _current_values
from ._handle.waiting import results as _results
from ._placement.scope import current_scope as _current_scope
from ._runtime import waits as _waits
from ._runtime.executor import current_runtime as _current_runtime
from ._runtime.suspend import block_on as _block_on
from ._runtime.suspend import refuse_if_strict as _refuse_if_strict
from ._serving.requests import BlockingRequest as _BlockingRequest
from ._state import checkpoints as _checkpoints
from ._state.variable import Variable as _Variable

__all__ = ["as_completed", "drain", "gather", "request", "restore", "save", "throttle", "wait"]


def gather(*handles: _Handle, timeout: float | None = None) -> list[_npt.NDArray[_typing.Any]]:
    """Block until all of ``handles`` are computed, and give what ``resolve`` gives for each.

    Raises:
        TimeoutError: They took more than ``timeout`` seconds.
        Exception: The first failure among the handles, in the order of the arguments.
    """
    _refuse_if_strict()
    return _block_on(_results(handles, _current_values("gather", handles)), timeout)


def wait(*handles: _Handle, timeout: float | None = None) -> None:
    """Wait until all are computed, and copy nothing to the host. Raises as ``gather`` does."""
    _refuse_if_strict()
    _block_on(_waits.all_computed(_current_values("wait", handles)), timeout)


def as_completed(handles: _abc.Iterable[_Handle], timeout: float | None = None) -> _abc.Iterator[_Handle]:
    """The handles as they finish, failed ones included. ``timeout`` is for the whole iteration."""
    _refuse_if_strict()
    handles = list(handles)
    completions = _waits.Completions(_current_values("as_completed", handles))
    start = _time.monotonic()
    try:
        for _ in handles:
            left = None if timeout is None else max(0.0, start + timeout - _time.monotonic())
            yield handles[_block_on(completions.next(), left)]
    finally:
        completions.close()


def drain(timeout: float | None = None) -> None:
    """Wait until all that was enqueued before the call has ended. Raises no kernel's error."""
    _compute_open_formulas()
    _block_on(_waits.drained(_current_runtime(_current_scope())), timeout, "work is pending", "Await ae.drain().")


def throttle(timeout: float | None = None) -> None:
    """Wait until pending work is under half of both limits. First come, first served."""
    _waits.refuse_in_kernel("throttle")
    steps = _waits.throttled(_current_runtime(_current_scope()), lambda end_turn: end_turn())
    _block_on(steps, timeout, "too much work is pending", "Await ae.throttle().")


def request(
    *, timeout: float | None = None, max_wait: float | None = None, priority: float = 0, name: str | None = None
) -> _BlockingRequest:
    """``ae.request`` as a plain context manager, for threaded servers. Its arguments and errors are the same.

    Nothing can interrupt a thread, so after the timeout each op, wait and ``check_cancelled()`` in the block raises
    ``TimeoutError``.
    """
    return _BlockingRequest(timeout, max_wait, priority, name)


def save(path: _checkpoints.PathLike, variables: _abc.Mapping[str, _Variable], timeout: float | None = None) -> None:
    """Write the variables, as of this call, to a plain ``.npz`` file. ``path`` is replaced atomically."""
    _block_on(_checkpoints.saving(path, variables), timeout, "the checkpoint is not written yet", "Await ae.save().")


def restore(path: _checkpoints.PathLike, variables: _abc.Mapping[str, _Variable], timeout: float | None = None) -> None:
    """Assign each variable its entry of an ``.npz`` file. After a ``CheckpointError`` no variable has changed."""
    _block_on(_checkpoints.restoring(path, variables), timeout, "the checkpoint is not read yet", "Await ae.restore().")
