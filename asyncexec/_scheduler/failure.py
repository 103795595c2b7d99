"""An error, shared by every value that it affects."""

from __future__ import annotations

import gc
import types

from .._base.errors import NodeCancelledError, logger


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
    """Drop the local variables, and so the arrays, of the frames that an error's tracebacks keep."""
    seen: set[int] = set()
    errors: list[BaseException | None] = [error]
    while errors:
        link = errors.pop()
        if link is None or id(link) in seen:
            continue
        seen.add(id(link))
        errors += (link.__cause__, link.__context__)
        if isinstance(link, BaseExceptionGroup):
            errors += link.exceptions
        entry = link.__traceback__
        while entry is not None:
            frame: types.FrameType | None = entry.tb_frame
            # A frame is tracked only once it has returned. Clearing a suspended one would close someone's task.
            while frame is not None and gc.is_tracked(frame) and id(frame) not in seen:
                seen.add(id(frame))
                caller = frame.f_back
                frame.clear()
                frame = caller
            entry = entry.tb_next


def _twin(error: BaseException) -> BaseException:
    # None of the class's own code runs: its constructor may not accept its ``args``, and it may be frozen.
    cls = type(error)
    builtin = next(base for base in cls.__mro__ if base.__module__ == "builtins" and issubclass(base, BaseException))
    slots = [m for base in cls.__mro__ for m in vars(base).values() if isinstance(m, types.MemberDescriptorType)]
    try:
        arguments = builtin.__reduce__(error)[1]
        twin = builtin.__new__(cls, *arguments)
        builtin.__init__(twin, *arguments)
        for name in ("args", "__cause__", "__context__", "__traceback__"):
            object.__setattr__(twin, name, getattr(error, name))
        for slot in slots:
            content = _read(slot, error)
            if content is not _UNSET and content is not _read(slot, twin):
                slot.__set__(twin, content)
    except Exception:
        return error
    vars(twin).update(vars(error))
    if "__notes__" in vars(twin):
        vars(twin)["__notes__"] = list(error.__notes__)
    return twin


_UNSET = object()


def _read(slot: types.MemberDescriptorType, error: BaseException) -> object:
    try:
        return slot.__get__(error)
    except AttributeError:
        return _UNSET
