"""The library's exceptions and its logger."""

import logging

logger = logging.getLogger("asyncexec")


class Error(Exception):
    """The base class of asyncexec's own errors. An error of a kernel keeps its own type."""


class PlacementError(Error, ValueError):
    """An op cannot run where it must, or needs a copy that the policy forbids."""


class CheckpointError(Error, ValueError):
    """A checkpoint is damaged, or does not match the variables."""


class ObjectDtypeError(TypeError):
    """A handle cannot stand for Python objects. Callers that can leave the call to NumPy catch this."""


class NodeCancelledError(Error):
    """The result will never be computed, because its op, or one that it depends on, was cancelled.

    ``Handle.cancel()`` and ``Executor.close(cancel=True)`` do that to any op. A cancelled group or request does it only
    to traced calls, ``submit`` and impure ops, and sets the rest aside.
    """


class Cancelled(BaseException):
    """Raised inside a call of ``to_thread``, a stream or a batch that has been cancelled, by each op and each wait.

    Like ``asyncio.CancelledError`` it is a ``BaseException``, so that ``except Exception`` does not swallow it. Let it
    propagate. It never leaves the call: a task that still awaits that call gets ``NodeCancelledError``.
    """


class ExecutorClosedError(Error):
    """The executor is closed, or the value was still pending when this process was forked from its parent."""


class WouldBlockError(Error):
    """The call would block a thread that is inside ``no_blocking()``."""


class OverloadError(Error, TimeoutError):
    """A request was not admitted, or a stream was not opened, because the executor has too much to do.

    None of its work has started, so it is safe to try again. It is a ``TimeoutError``, so catch it first.
    """


class DeviceError(Error):
    """A device is lost or unavailable."""


class PlacementWarning(UserWarning):
    """An input was copied between devices under the WARN policy."""
