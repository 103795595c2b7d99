"""An error, shared by every value that it affects."""

from __future__ import annotations

import gc
import types

from .._base.errors import NodeCancelledError, logger


class Failure:
    """Logs its error if the last affected value is freed before anyone retrieved it."""

    __slots__ = ("cancelled", "error", "retrieved", "spares_targets", "times_raised")

    def __init__(self, error: BaseException) -> None:
        self.error = error
        self.cancelled = isinstance(error, NodeCancelledError)
        self.retrieved = self.cancelled
        self.times_raised = 0
        # It says nothing about the data, so a write that it stops keeps what its target held.
        self.spares_targets = isinstance(error, MemoryError)

    def retrieve(self) -> BaseException:
        """The exception to raise.

        Raising adds the waiter's frames to an exception, and they hold the handle. So the one handed out is never
        the one kept: that would be a cycle, and a traceback that grows with every wait.
        """
        self.retrieved = True
        self.times_raised += 1
        error = self.error
        self.error = _twin(error)
        return error

    def for_dependents(self) -> Failure:
        return self

    def __del__(self) -> None:
        if not self.retrieved:
            logger.error("A node failed, and its error was never retrieved", exc_info=self.error)


class GroupCancelled(Failure):
    """Of work that cannot be set aside, when its group is cancelled. A write that needs its result is skipped."""

    __slots__ = ("logged_sites", "passed_writes")

    def __init__(self) -> None:
        super().__init__(NodeCancelledError("the node was cancelled, since its group was left by an exception"))
        self.spares_targets = True
        self.logged_sites: set[object] = set()  # the lines of those writes, each of which is logged once
        self.passed_writes: set[int] = set()  # the ids of the writes whose readers have been looked for


class WriteFailure(Failure):
    """A write ran out of memory. Its array fails until the error has been raised, and then holds ``data`` again.

    That is what the program would have seen from NumPy: one exception, and the array as it was.
    """

    __slots__ = ("_cause", "_raised_before", "data")

    def __init__(self, cause: Failure, data: object) -> None:
        super().__init__(_twin(cause.error))  # the cause's own gains the frames of whoever it is raised in
        self.retrieved = True  # the cause is the one to log
        self._cause, self._raised_before = cause, cause.times_raised
        self.data = data

    def has_been_raised(self) -> bool:
        return self._cause.times_raised > self._raised_before

    def retrieve(self) -> BaseException:
        return self._cause.retrieve()

    def for_dependents(self) -> Failure:
        return self._cause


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
    if isinstance(vars(twin).get("__notes__"), list):
        vars(twin)["__notes__"] = list(error.__notes__)
    return twin


_UNSET = object()


def _read(slot: types.MemberDescriptorType, error: BaseException) -> object:
    try:
        return slot.__get__(error)
    except AttributeError:
        return _UNSET
