"""Whether the code that calls an op expects its error: by a handler around the call, or by discarding the result.

Both are read from the bytecode, which every frame has, source or no source. A frame's exception table maps the running
instruction to its innermost handler, and that handler's own code to the next one out.
"""

from __future__ import annotations

import contextlib
import dis
import inspect
import os
import sys
import sysconfig
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MOST_CACHED = 8192

_AWAITS = frozenset({"GET_AWAITABLE", "GET_ANEXT"})
_MATCHES = frozenset({"CHECK_EXC_MATCH", "CHECK_EG_MATCH"})
_GLOBAL_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME"})
_PADDING = frozenset({"NOP", "NOT_TAKEN", "EXTENDED_ARG"})
# What no expression contains.
_STATEMENTS = ("STORE_", "DELETE_", "POP_TOP", "POP_EXCEPT", "RERAISE", "RETURN_", "RAISE_", "JUMP_", "PUSH_EXC_INFO")


class _Name(NamedTuple):
    """Such as ``np.linalg.LinAlgError``."""

    is_local: bool
    parts: tuple[str, ...]


class _Handler(NamedTuple):
    names: tuple[_Name, ...]  # those in an ``except`` clause, or in the expression of a ``with``
    is_with: bool


class _Position(NamedTuple):
    """What the bytecode says about one instruction."""

    handlers: tuple[_Handler, ...]
    discards: bool  # nothing reads its result
    returns: bool  # its result is the function's


def is_installed(filename: str) -> bool:
    """Whether the file belongs to the standard library or to an installed package."""
    return filename.startswith(_STANDARD_LIBRARY) or not _PACKAGE_FOLDERS.isdisjoint(filename.split(os.sep))


def is_caught(errors: Sequence[type[BaseException]], inside: FrameType | None = None) -> bool:
    """Whether an ``except`` or a ``suppress`` around the running op, with no ``await`` inside, catches one of these.

    Test runners, servers and thread pools catch everything, and expect nothing. So a handler for ``Exception`` or wider
    in installed code counts only in the op's own function. With ``inside``, only the code that this frame calls counts.
    """
    frame, is_first = _first_caller(inside), True
    while frame is not None and frame is not inside:
        code = frame.f_code
        if code.co_exceptiontable and not _is_own(frame):
            for handler in _position(frame).handlers:
                for caught in _classes(handler, frame):
                    counts = is_first or not (issubclass(Exception, caught) and is_installed(code.co_filename))
                    if counts and True in [issubclass(error, caught) for error in errors]:
                        return True
        # Beyond a coroutine are only awaits, and the event loop.
        frame, is_first = None if code.co_flags & _ASYNC else frame.f_back, False
    return False


def is_discarded() -> bool:
    """Whether nothing will read the running op's result, so that it can have been called only for its error."""
    frame = _first_caller(None)
    while frame is not None and not _is_own(frame):
        position = _position(frame)
        if not position.returns or frame.f_code.co_flags & _ASYNC:
            return position.discards
        frame = frame.f_back
    return False


def _is_own(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OWN_FOLDER)


def _first_caller(inside: FrameType | None) -> FrameType | None:
    frame: FrameType | None = sys._getframe(0)
    while frame is not None and frame is not inside and _is_own(frame):
        frame = frame.f_back
    return frame


def _classes(handler: _Handler, frame: FrameType) -> list[type[BaseException]]:
    manager = _look_up(handler.names[0], frame) if handler.is_with else None
    if type(manager) is contextlib.suppress:
        found = [manager._exceptions]  # type: ignore[attr-defined]
    elif handler.is_with and manager is not contextlib.suppress:
        return []
    else:
        found = [_look_up(name, frame) for name in handler.names[handler.is_with :]]
    flat = [each for item in found for each in (item if type(item) in (tuple, list) else (item,))]
    # What only running the clause would tell may be anything.
    classes = [item if isinstance(item, type) and issubclass(item, BaseException) else Exception for item in flat]
    return classes if handler.names else [BaseException]


def _look_up(name: _Name, frame: FrameType) -> Any:
    """It runs none of the program's code: no property, and no lazy module."""
    first = name.parts[0]
    has_locals = name.is_local or not frame.f_code.co_flags & inspect.CO_OPTIMIZED
    scope = frame.f_locals if has_locals else frame.f_globals
    found = scope[first] if first in scope else frame.f_globals.get(first, frame.f_builtins.get(first))
    for attribute in name.parts[1:]:
        is_plain = type(found) is ModuleType
        found = found.__dict__.get(attribute) if is_plain else inspect.getattr_static(found, attribute, None)
    return found


# By identity, since code objects of different files can be equal. Each entry keeps its code alive.
_positions: dict[tuple[int, int], tuple[_Position, CodeType]] = {}


def _position(frame: FrameType) -> _Position:
    code, offset = frame.f_code, frame.f_lasti
    entry = _positions.get((id(code), offset))
    if entry is None:
        if len(_positions) >= _MOST_CACHED:
            _positions.clear()
        entry = _positions[id(code), offset] = _Listing(code).position(offset), code
    return entry[0]


class _Listing:
    """A code object's instructions and exception table."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self._code = code
        self._entries = bytecode.exception_entries  # type: ignore[attr-defined]
        self._instructions = [each for each in bytecode if each.opname not in _PADDING]
        self._offsets = [each.offset for each in self._instructions]

    def position(self, offset: int) -> _Position:
        awaits = [each.offset for each in self._instructions if each.opname in _AWAITS]
        awaiting = {target for start in awaits for target in self._targets(start)}
        handlers = [each for target in self._targets(offset) if target not in awaiting for each in self._at(target)]
        following = self._from(offset + 1)
        if following and following[0].opname == "CALL" and self._before(offset + 1)[-1].opname == "PRECALL":
            del following[0]  # Python 3.11 makes some calls in the instruction before
        if following and following[0].opname == "JUMP_FORWARD":  # from the first half of a conditional expression
            following = self._from(following[0].argval)
        name = following[0].opname if following else ""
        discards = name == "POP_TOP" or (name.startswith("STORE_") and self._is_never_read(following[0]))
        return _Position(tuple(handlers), discards, name == "RETURN_VALUE")

    def _from(self, offset: int) -> list[dis.Instruction]:
        return self._instructions[bisect_right(self._offsets, offset - 1) :]

    def _before(self, offset: int) -> list[dis.Instruction]:
        return self._instructions[: bisect_right(self._offsets, offset - 1)]

    def _is_never_read(self, store: dis.Instruction) -> bool:
        if not store.opname.startswith("STORE_FAST"):
            return store.opname == "STORE_NAME" and store.argval == "_"
        name = _arguments(store)[0]
        for each in self._instructions:
            reads = "LOAD_FAST" in each.opname or each.opname == "DELETE_FAST"
            if reads and name in _arguments(each)[each.opname.startswith("STORE_") :]:
                return False
        return "locals" not in self._code.co_names

    def _targets(self, offset: int) -> list[int]:
        """The offsets of the handlers around an instruction, innermost first."""
        targets: list[int] = []
        while True:
            target = next((entry.target for entry in self._entries if entry.start <= offset < entry.end), None)
            if target is None or target in targets:
                return targets
            targets.append(offset := target)

    def _at(self, target: int) -> Iterator[_Handler]:
        first, *rest = self._from(target)
        if first.opname != "PUSH_EXC_INFO":
            return  # the interpreter's own cleaning up
        if rest[0].opname == "WITH_EXCEPT_START":
            start = min(entry.start for entry in self._entries if entry.target == target)
            names = _names(_context_expression(self._before(start)))
            # Before Python 3.13, reading a frame's locals keeps them all alive. Most are locks, files and the like.
            if names and (not names[0].is_local or "suppress" in self._code.co_names + names[0].parts):
                yield _Handler(names, True)
            return
        while rest[0].opname != "POP_TOP":
            end = next(i for i, each in enumerate(rest) if each.opname.startswith((*_MATCHES, *_STATEMENTS)))
            match = rest[end].opname
            if match not in _MATCHES:
                return  # a ``finally``, or the end of the clauses
            yield _Handler(_names(rest[:end]), False)
            rest = self._from(next(each.argval for each in rest[end:] if each.opname.startswith("POP_JUMP")))
            if match == "CHECK_EG_MATCH":
                del rest[0]  # it drops the empty match
        yield _Handler((), False)


def _arguments(instruction: dis.Instruction) -> tuple[Any, ...]:
    """From Python 3.13 one instruction can name two locals."""
    return instruction.argval if type(instruction.argval) is tuple else (instruction.argval,)


def _context_expression(before_body: list[dis.Instruction]) -> list[dis.Instruction]:
    """The instructions that give the context manager of a ``with``."""
    end = len(before_body) - 1
    while end and before_body[end].opname not in ("BEFORE_WITH", "BEFORE_ASYNC_WITH", "COPY"):  # the last from 3.14
        end -= 1
    start, pushed = end, 0
    while start and pushed < 1:
        start -= 1
        pushed += dis.stack_effect(before_body[start].opcode, before_body[start].arg, jump=False)
    return before_body[start:end]


def _names(expression: list[dis.Instruction]) -> tuple[_Name, ...]:
    names: list[_Name] = []
    for each in expression:
        if each.opname in _GLOBAL_LOADS:
            names.append(_Name(False, (each.argval,)))
        elif each.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            names += [_Name(True, (name,)) for name in _arguments(each)]
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD") and names:
            names[-1] = names[-1]._replace(parts=(*names[-1].parts, each.argval))
    return tuple(names)
