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
    """Block until several handles are computed, and give a list of what ``resolve`` gives for each.

    Args:
        *handles: The handles, each as an argument of its own.
        timeout: The most seconds to wait. Running out does not cancel the work.

    Raises:
        TimeoutError: The time ran out.
        Exception: The first failure among the handles, in the order of the arguments.
    """
    _refuse_if_strict()
    return _block_on(_results(handles, _current_values("gather", handles)), timeout)


def wait(*handles: _Handle, timeout: float | None = None) -> None:
    """Block until handles are computed, and copy nothing to the host.

    Args:
        *handles: The handles, each as an argument of its own.
        timeout: The most seconds to wait. Running out does not cancel the work.

    Raises:
        TimeoutError: The time ran out.
        Exception: The first failure among the handles, in the order of the arguments.
    """
    _refuse_if_strict()
    _block_on(_waits.all_computed(_current_values("wait", handles)), timeout)


def as_completed(handles: _abc.Iterable[_Handle], timeout: float | None = None) -> _abc.Iterator[_Handle]:
    """Iterate over handles in the order in which they finish, failed ones included.

    Args:
        handles: An iterable of handles.
        timeout: The most seconds for the whole iteration.

    Raises:
        TimeoutError: The time ran out.
    """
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
    """Block until all that was enqueued before this call has ended. It raises no kernel's error.

    Args:
        timeout: The most seconds to wait.

    Raises:
        TimeoutError: The time ran out.
        RuntimeError: It is called inside a kernel or a call of ``to_thread``, for which it would wait.
    """
    _compute_open_formulas()
    _block_on(_waits.drained(_current_runtime(_current_scope())), timeout, "work is pending", "Await ae.drain().")


def throttle(timeout: float | None = None) -> None:
    """Block until pending work is under half of both of the executor's limits. Callers pass in the order they came.

    Args:
        timeout: The most seconds to wait.

    Raises:
        TimeoutError: The time ran out.
        RuntimeError: It is called inside a kernel, for which it would wait.
    """
    _waits.refuse_in_kernel("throttle")
    steps = _waits.throttled(_current_runtime(_current_scope()), lambda end_turn: end_turn())
    _block_on(steps, timeout, "too much work is pending", "Await ae.throttle().")


def request(
    *, timeout: float | None = None, max_wait: float | None = None, priority: float = 0, name: str | None = None
) -> _BlockingRequest:
    """Give what ``ae.request`` does as a plain context manager, for threaded servers.

    Nothing can interrupt a thread, so after the timeout each op, wait and ``check_cancelled()`` in the block raises
    ``TimeoutError``.

    Args:
        timeout: The seconds that the request may take, its wait for admission included.
        max_wait: The seconds that it may wait for admission.
        priority: A request of a higher priority is admitted and run first.
        name: The kind of request, for which costs are learnt. By default each line of code is a kind.

    Raises:
        OverloadError: The request was not admitted, and its block did not run.
        TimeoutError: The time ran out inside the block.
    """
    return _BlockingRequest(timeout, max_wait, priority, name)


def save(path: _checkpoints.PathLike, variables: _abc.Mapping[str, _Variable], timeout: float | None = None) -> None:
    """Write variables, as of this call, to a plain ``.npz`` file. This is the blocking form of ``ae.save``.

    Args:
        path: The file to write. It is replaced whole or not at all.
        variables: The variables by name.
        timeout: The most seconds to wait.

    Raises:
        CheckpointError: The format cannot hold a name or a dtype.
        OSError: The file cannot be written.
        TimeoutError: The time ran out.
    """
    _block_on(_checkpoints.saving(path, variables), timeout, "the checkpoint is not written yet", "Await ae.save().")


def restore(path: _checkpoints.PathLike, variables: _abc.Mapping[str, _Variable], timeout: float | None = None) -> None:
    """Assign each variable its entry of an ``.npz`` file. This is the blocking form of ``ae.restore``.

    Args:
        path: The file to read.
        variables: The variables by name.
        timeout: The most seconds to wait.

    Raises:
        CheckpointError: The file is damaged, or does not match the variables. No variable has changed.
        OSError: The file cannot be read.
        TimeoutError: The time ran out.
    """
    _block_on(_checkpoints.restoring(path, variables), timeout, "the checkpoint is not read yet", "Await ae.restore().")
