"""The library's exceptions and its logger."""

import logging

logger = logging.getLogger("asyncexec")


class Error(Exception):
    """Base of asyncexec's own errors."""


class PlacementError(Error, ValueError):
    """An op cannot run where it must, or needs a copy that the policy forbids."""


class CheckpointError(Error, ValueError):
    """A checkpoint is damaged, or does not match the variables."""


class ObjectDtypeError(TypeError):
    """A handle cannot stand for Python objects. Callers that can leave the call to NumPy catch this."""


class NodeCancelledError(Error):
    """The node, or one that it depends on, was cancelled."""


class Cancelled(BaseException):
    """Raised inside a call of ``to_thread``, a stream or a batch that has been cancelled, by each op and each wait.

    Like ``asyncio.CancelledError`` it is a ``BaseException``, so that ``except Exception`` does not swallow it. Let it
    propagate. It never leaves the call: a task that still awaits that call gets ``NodeCancelledError``.
    """


class ExecutorClosedError(Error):
    """The executor takes no more work."""


class WouldBlockError(Error):
    """The call would block a thread that is inside ``no_blocking()``."""


class OverloadError(Error, TimeoutError):
    """A request was not admitted, and its body never started: load to shed."""


class DeviceError(Error):
    """A device is lost or unavailable."""


class PlacementWarning(UserWarning):
    """An input was copied between devices under the WARN policy."""
