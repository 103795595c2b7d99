"""An error, shared by every value that it affects."""

from __future__ import annotations

import traceback
import types

from .._vocabulary.errors import NodeCancelledError, logger


class Failure:
    """Logs its error if the last affected value is freed before anyone retrieved it."""

    __slots__ = ("cancelled", "error", "retrieved")

    def __init__(self, error: BaseException) -> None:
        self.error = error
        self.cancelled = isinstance(error, NodeCancelledError)
        self.retrieved = self.cancelled

    def retrieve(self) -> BaseException:
        """The exception to raise.

        Raising adds the waiter's frames to an exception, and they hold the handle. So the one handed out is never
        the one kept: that would be a cycle, and a traceback that grows with every wait.
        """
        self.retrieved = True
        error = self.error
        self.error = _twin(error)
        return error

    def __del__(self) -> None:
        if not self.retrieved:
            logger.error("A node failed, and its error was never retrieved", exc_info=self.error)


def release_frames(error: BaseException) -> None:
    """Drop the local variables, and so the arrays, that an error's tracebacks hold."""
    seen: set[int] = set()
    errors: list[BaseException | None] = [error]
    while errors:
        link = errors.pop()
        if link is not None and id(link) not in seen:
            seen.add(id(link))
            traceback.clear_frames(link.__traceback__)
            errors += (link.__cause__, link.__context__)
            if isinstance(link, BaseExceptionGroup):
                errors += link.exceptions


def _twin(error: BaseException) -> BaseException:
    # Only the built-in base's constructor runs: a subclass's may not accept its own ``args``.
    cls = type(error)
    builtin = next(base for base in cls.__mro__ if base.__module__ == "builtins" and issubclass(base, BaseException))
    try:
        arguments = builtin.__reduce__(error)[1]
        twin = builtin.__new__(cls, *arguments)
        builtin.__init__(twin, *arguments)
        for base in cls.__mro__:
            for name, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType) and getattr(error, name, None) is not getattr(
                    twin, name, None
                ):
                    setattr(twin, name, getattr(error, name))
    except Exception:
        return error
    twin.__dict__.update(error.__dict__)
    if hasattr(error, "__notes__"):
        twin.__notes__ = list(error.__notes__)
    twin.__cause__, twin.__context__ = error.__cause__, error.__context__
    twin.__suppress_context__ = error.__suppress_context__
    return twin.with_traceback(error.__traceback__)
