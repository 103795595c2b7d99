"""Views on top of values that never change.

A write gives a root its next value. A view keeps its path from the root, and derives itself again when that has
moved on. The call lock guards everything here.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

from .._base.op_def import OpDef
from .._placement.scope import changed_scope, current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._scheduler.node import Value
from .apply import apply
from .array import Array
from .keys import Canonical
from .routes import Route, Slot, ViewStep
from .watches import note_write

_TO_BASE = Route(())


class Family:
    """The handles that may share memory, and so may be outdated by one another's writes."""

    __slots__ = ("_prune_at", "_readers", "open_write", "version")

    def __init__(self) -> None:
        self.version = 0
        # The operand of the last write, if further ones may join it. Any read or other write ends that.
        self.open_write: Any = None
        self._readers: list[weakref.ref[Array]] = []
        self._prune_at = 16

    def cache(self, reader: Array, value: Value) -> None:
        """Let ``reader`` use ``value`` until the next write."""
        if len(self._readers) >= self._prune_at:
            self._readers = [ref for ref in self._readers if ref() is not None]
            self._prune_at = 16 + 2 * len(self._readers)
        self._readers.append(weakref.ref(reader))
        reader._value = value

    def outdate(self) -> None:
        """Before a write. Dropping the cached views also frees the buffer to be written in place."""
        for ref in self._readers:
            if (reader := ref()) is not None:
                note_write(reader._value)
                reader._value = None
        self._readers.clear()
        self.open_write = None
        self.version += 1  # last: whoever reads the new version without the call lock must find no old value


class Path:
    __slots__ = ("family", "parent", "root_value", "step", "type", "writable")

    def __init__(
        self, value: Value, parent: Path | None = None, step: ViewStep | None = None, writable: bool = True
    ) -> None:
        self.parent = parent
        self.step = step
        self.type: ArrayType = value.type
        self.family: Family = Family() if parent is None else parent.family
        undecided = step is not None and step.aliases is not None
        # A copy can be written even if its source cannot.
        self.writable: bool = writable and (parent is None or parent.writable or undecided)
        # A base's current value. An undecided step has one too, which counts if the step turns out to copy.
        self.root_value = value if step is None or undecided else None

    def lineage(self) -> list[Path]:
        """The paths from the base to this one."""
        paths = []
        path: Path | None = self
        while path is not None:
            paths.append(path)
            path = path.parent
        paths.reverse()
        return paths


def roots_of(lineage: list[Path]) -> list[Path]:
    return [path for path in lineage if path.root_value is not None]


def route_along(lineage: list[Path], operands: list[Any]) -> Route:
    """The route to the last path. The values that its steps need are added to ``operands``."""
    if len(lineage) == 1:
        return _TO_BASE
    steps = [path.step for path in lineage if path.step is not None]
    for position, step in enumerate(steps):
        if Value in map(type, step.extras):
            extras = []
            for extra in step.extras:
                if type(extra) is Value:
                    operands.append(extra)
                    extra = Slot(len(operands) - 1)
                extras.append(extra)
            steps[position] = step._replace(extras=tuple(extras))
    return Route(steps)


def derive(reader: Array, path: Path) -> Value:
    """The current value of a handle that a write has outdated."""
    with CALL_LOCK:
        path.family.open_write = None
        if path.parent is None:
            assert path.root_value is not None
            path.family.cache(reader, path.root_value)
            return path.root_value
        version = path.family.version
        lineage = path.lineage()
        operands: list[Any] = [root.root_value for root in roots_of(lineage)]
    op = _view_op(len(operands), path.type.scalar)
    operands.append(route_along(lineage, operands))
    attrs = {"result": Canonical((path.type.shape, path.type.dtype))}
    scope = current_scope()
    if scope.group is None:
        [value] = apply(op, operands, attrs)
    else:
        # The handle may be shared, so cancelling the request that happens to read it first must not spoil it.
        with changed_scope(group=None):
            [value] = apply(op, operands, attrs)
    with CALL_LOCK:
        # What is derived in a trace must not stay on a handle that outlives it.
        if path.family.version == version and scope.tracer is None:
            path.family.cache(reader, value)
    return value


@functools.cache
def _view_op(roots: int, scalar: bool) -> OpDef:
    def kernel(*operands: Any, result: Any) -> Any:
        return operands[-1].follow(operands)

    def infer(*specs: Any, result: Any) -> Any:
        return tuple(result)

    return OpDef(
        "view",
        kernel,
        infer,
        infer_partly=infer,
        cost=0,
        scalar_result=scalar,
        drops_axes=True,
        anchors=tuple(range(roots)),
        is_view=roots == 1,
        restates=True,
    )
